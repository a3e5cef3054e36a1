package subject

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/testkit/property"
)

func TestBadNamesAreRefusedWithTheReason(t *testing.T) {
	for _, c := range []struct{ name, asSubject, asPattern string }{
		{"a", "", ""},
		{"küche.temp-1._x", "", ""},
		{"", "is empty", "is empty"},
		{"a..b", "empty label", "empty label"},
		{".a", "empty label", "empty label"},
		{"a.", "empty label", "empty label"},
		{"a b", "space", "space"},
		{"a\r", "invisible", "invisible"},
		{"\ufeffa", "invisible", "invisible"},
		{"a\xff", "UTF-8", "UTF-8"},
		{"a.*.c", "subscribing only", ""},
		{">", "subscribing only", ""},
		{"a.>.c", "subscribing only", "last label"},
		{"a.b*", "subscribing only", "whole labels"},
		{strings.Repeat("a", 256), "subject length limit", "pattern length limit"},
	} {
		for i, err := range []error{Check(c.name), CheckPattern(c.name)} {
			want := []string{c.asSubject, c.asPattern}[i]
			coded := errors.Is(err, fault.ErrInvalid) || errors.Is(err, fault.ErrLimit)
			if want == "" && err != nil || want != "" && (!coded || !strings.Contains(err.Error(), want)) {
				t.Errorf("%q: got %v, want %q", c.name, err, want)
			}
		}
	}
}

func TestMatch(t *testing.T) {
	subjects := []string{"a", "a.b", "a.b.c", "x.b", "_INBOX.me.1", "_INBOXES.b"}
	for pattern, want := range map[string]string{
		"a":           "a",
		"*":           "a",
		"a.*":         "a.b",
		"a.>":         "a.b a.b.c",
		"*.b":         "a.b x.b _INBOXES.b",
		"*.*.*":       "a.b.c",
		">":           "a a.b a.b.c x.b _INBOXES.b",
		"_INBOX.me.*": "_INBOX.me.1",
	} {
		got := slices.DeleteFunc(slices.Clone(subjects), func(s string) bool { return !Match(pattern, s) })
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, want %s", pattern, got, want)
		}
	}
}

func names(labels ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(labels), 1, 3), func(l []string) string { return strings.Join(l, ".") })
}

var (
	subjects = names("a", "b", Inbox)
	patterns = names("a", "b", Inbox, "*", ">").Filter(func(p string) bool { return CheckPattern(p) == nil })
)

func TestTheTrieAgreesWithMatch(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var trie Trie[int]
		all := rapid.SliceOf(patterns).Draw(t, "patterns")
		for i, pattern := range all {
			trie.Add(pattern, i)
		}
		for removed := range len(all) + 1 {
			name := subjects.Draw(t, "subject")
			var want []int
			for i := removed; i < len(all); i++ {
				if Match(all[i], name) {
					want = append(want, i)
				}
			}
			if got := slices.Sorted(slices.Values(trie.Match(nil, name))); !slices.Equal(got, want) {
				t.Fatalf("%s matches %v, want %v", name, got, want)
			}
			if removed < len(all) {
				trie.Remove(all[removed], removed)
			}
		}
		if len(trie.root.children) > 0 {
			t.Fatal("an empty trie still has nodes")
		}
	})
}

func TestAnIntersectionSelectsWhatBothDo(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		a, b := patterns.Draw(t, "a"), patterns.Draw(t, "b")
		both, ok := Intersect(a, b)
		if ok && CheckPattern(both) != nil {
			t.Fatalf("the intersection %q is no pattern", both)
		}
		for _, name := range rapid.SliceOfN(subjects, 30, 30).Draw(t, "subjects") {
			if got, want := ok && Match(both, name), Match(a, name) && Match(b, name); got != want {
				t.Fatalf("the intersection %q, %v gives %v for %s", both, ok, got, name)
			}
		}
	})
}
