package dnsapi

import (
	"strings"
	"unicode"

	"github.com/miekg/dns"
	"golang.org/x/net/idna"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// origin is the zone's name.
const origin = "djinn."

// keyOf returns what all spellings of a type or name have in common: no letter
// case, no accents, and one hyphen for any punctuation between two words. Dots
// stay, since they separate labels. The key is empty if text has no word.
func keyOf(text string) string {
	plain := strings.Map(dropAccent, norm.NFD.String(cases.Fold().String(text)))
	var labels []string
	for part := range strings.SplitSeq(plain, ".") {
		if words := strings.FieldsFunc(part, separatesWords); len(words) > 0 {
			labels = append(labels, strings.Join(words, "-"))
		}
	}
	return strings.Join(labels, ".")
}

// dropAccent drops the block of combining diacritics. Other marks are the vowels of some scripts.
func dropAccent(r rune) rune {
	if r >= 0x300 && r <= 0x36f {
		return -1
	}
	return r
}

func separatesWords(r rune) bool {
	return r != '_' && !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
}

// questionKey returns the key of a name in the zone, which for the origin is empty.
// It fails if no item could have that name.
func questionKey(name string) (key string, ok bool) {
	var wire [256]byte
	if _, err := dns.PackDomainName(name, wire[:], 0, nil, false); err != nil {
		return "", false
	}
	var keys []string
	for rest := wire[:]; rest[0] != 0; rest = rest[1+rest[0]:] {
		label := string(rest[1 : 1+rest[0]])
		if decoded, err := idna.Punycode.ToUnicode(strings.ToLower(label)); err == nil {
			label = decoded
		}
		if key = keyOf(label); key == "" {
			return "", false
		}
		keys = append(keys, key)
	}
	return strings.Join(keys[:len(keys)-1], "."), true
}
