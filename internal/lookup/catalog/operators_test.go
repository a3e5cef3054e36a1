package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/tuple"
)

func TestAnAbsentFieldIsInNoTupleOfAnItem(t *testing.T) {
	var table Table[*Item]
	for name, attributes := range map[string]string{
		"bare": "", "duplex": "duplex=yes Location.room=1", "roomless": "ppm=3 Location.site=a", "": "Location.site=b",
	} {
		tuples, _ := tuple.ParseAttributes(strings.Fields(attributes)...)
		table.Put(&Item{ID: uuid.New(), Name: name, Attributes: tuples})
	}
	for conditions, want := range map[string][]string{
		"!duplex?":                        {"", "bare", "roomless"},
		"!name?":                          {""},
		"!Location.room?":                 {"", "bare", "roomless"},
		"!Location.room? !Location.site?": {"bare"},
		"!Location.room? Location.site=a": {"roomless"},
		"!Location.duplex? !ppm?":         {"", "bare", "duplex"},
	} {
		var got []string
		for it := range table.Select(&Query{Conditions: tuple.Where(strings.Fields(conditions)...).Conditions()}) {
			got = append(got, it.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s selects %q, want %q", conditions, got, want)
		}
	}
}
