package tuple

import (
	"cmp"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
)

const (
	// versionPrefix turns an operator into the one that compares versions.
	versionPrefix = "version"
	// maxVersion is the length of the longest text that counts as a version.
	maxVersion = 256

	digits = "0123456789"
)

// A version is text such as "v1.10.2-rc.1+build7". Its build, after "+", has no part in its order.
type version struct {
	numbers    string // "1.10.2"
	prerelease string // "rc.1"
}

// parseVersion is wider than Semantic Versioning: it takes any count of numbers, with leading zeros too.
func parseVersion(s string) (v version, ok bool) {
	if s == "" || len(s) > maxVersion || strings.ContainsFunc(s, isForeignToVersions) {
		return v, false
	}
	if s[0] == 'v' || s[0] == 'V' {
		s = s[1:]
	}
	s, _, _ = strings.Cut(s, "+")
	var isPrerelease bool
	v.numbers, v.prerelease, isPrerelease = strings.Cut(s, "-")
	for number := range strings.SplitSeq(v.numbers, ".") {
		if !isDigits(number) {
			return v, false
		}
	}
	return v, !isPrerelease || v.prerelease != ""
}

func isForeignToVersions(c rune) bool {
	return !strings.ContainsRune(digits+".+-_", c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
}

func isDigits(s string) bool { return s != "" && strings.TrimLeft(s, digits) == "" }

// asVersion returns the version that text spells, or that a number prints as.
func (d *datum) asVersion() (version, bool) {
	text, ok := d.plainText()
	if !ok || d.kind == codec.KindTime {
		return version{}, false
	}
	return parseVersion(text)
}

// compare counts a missing number as 0, and puts a pre-release before its release.
func (v version) compare(w version) int {
	if order := compareParts(v.numbers, w.numbers, compareDigits); order != 0 {
		return order
	}
	if v.prerelease == "" || w.prerelease == "" {
		return cmp.Compare(len(w.prerelease), len(v.prerelease))
	}
	return compareParts(v.prerelease, w.prerelease, compareIdentifiers)
}

// compareParts compares what lies between dots, from the left. A missing part is "".
func compareParts(a, b string, compare func(a, b string) int) (order int) {
	for order == 0 && (a != "" || b != "") {
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		order = compare(x, y)
	}
	return order
}

// compareDigits compares whole numbers of any length.
func compareDigits(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// compareIdentifiers orders the parts of a pre-release: a missing one, then numbers, then words.
func compareIdentifiers(a, b string) int {
	switch aIsNumber, bIsNumber := isDigits(a), isDigits(b); {
	case a == "" || b == "" || !aIsNumber && !bIsNumber:
		return strings.Compare(a, b)
	case !aIsNumber:
		return 1
	case !bIsNumber:
		return -1
	}
	return compareDigits(a, b)
}
