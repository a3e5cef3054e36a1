// Package subject holds the rules for bus subjects and the patterns that select them.
//
// A subject is dotted labels. In a pattern, "*" stands for one label and a final
// ">" for one or more. No wildcard stands for the first label of an inbox, so
// replies reach only the one who asked.
package subject

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

// MaxLength bounds a subject or a pattern, in bytes.
const MaxLength = 255

// Inbox is the first label of every inbox. The second names its owner.
const Inbox = "_INBOX"

const (
	anyLabel = "*"
	anyTail  = ">"
)

// Check says why s is not a subject that a message can have.
func Check(s string) error { return check("subject", s, false) }

// CheckPattern says why s is not a pattern.
func CheckPattern(s string) error { return check("pattern", s, true) }

func check(kind, s string, wildcards bool) error {
	if len(s) > MaxLength {
		return fault.Limit(kind+" length", len(s), MaxLength)
	}
	if isPlain(s) {
		return nil
	}
	if reason := flaw(s, wildcards); reason != "" {
		return fault.Invalidf("bad %s %q: %s", kind, s, reason)
	}
	return nil
}

// isPlain recognises the usual subject, in ASCII, in one pass.
func isPlain(s string) bool {
	previous := byte('.')
	for i := range len(s) {
		c := s[i]
		if c <= ' ' || c > '~' || c == '*' || c == '>' || c == '.' && previous == '.' {
			return false
		}
		previous = c
	}
	return previous != '.'
}

func flaw(s string, wildcards bool) string {
	switch {
	case s == "":
		return "it is empty"
	case !utf8.ValidString(s):
		return "it is not UTF-8"
	case strings.ContainsFunc(s, func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsPrint(c) }):
		return "it has a space or an invisible character"
	case !wildcards && strings.ContainsAny(s, "*>"):
		return `"*" and ">" are for subscribing only`
	}
	for more := true; more; {
		var label string
		label, s, more = strings.Cut(s, ".")
		switch {
		case label == "":
			return "it has an empty label"
		case label == anyTail && more:
			return `">" must be the last label`
		case len(label) > 1 && strings.ContainsAny(label, "*>"):
			return `"*" and ">" must be whole labels`
		}
	}
	return ""
}

// IsInbox reports whether a subject or pattern lies among the inboxes.
func IsInbox(s string) bool {
	return strings.HasPrefix(s, Inbox) && (len(s) == len(Inbox) || s[len(Inbox)] == '.')
}

// Match reports whether pattern selects subject.
func Match(pattern, subject string) bool {
	if IsInbox(pattern) != IsInbox(subject) {
		return false
	}
	for pattern != "" && subject != "" {
		var want, label string
		want, pattern, _ = strings.Cut(pattern, ".")
		label, subject, _ = strings.Cut(subject, ".")
		if want == anyTail {
			return true
		}
		if want != anyLabel && want != label {
			return false
		}
	}
	return pattern == subject
}

// Intersect returns the pattern for the subjects that both a and b select, if there are any.
func Intersect(a, b string) (string, bool) {
	if IsInbox(a) != IsInbox(b) {
		return "", false
	}
	var both []string
	for a != "" && b != "" {
		switch {
		case a == anyTail:
			return strings.Join(append(both, b), "."), true
		case b == anyTail:
			return strings.Join(append(both, a), "."), true
		}
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		switch {
		case x == anyLabel:
			both = append(both, y)
		case y == anyLabel || x == y:
			both = append(both, x)
		default:
			return "", false
		}
	}
	return strings.Join(both, "."), a == b
}
