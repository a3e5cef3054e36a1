package tuple

import (
	"cmp"
	"errors"
	"strings"
	"testing"
)

func TestVersionsAreInOrder(t *testing.T) {
	rising := strings.Fields(`0.9 1.0-0 1.0-2 1.0-10 1.0-alpha 1.0-alpha.0 1.0-alpha.1 1.0-alpha.beta 1.0-beta 1.0-rc.2 1.0-rc.10
		1.0 1.0.0.1 v1.2 1.9+z 1.10 1.10.2 22.04 18446744073709551616 18446744073709551617`)
	for i, stored := range rising {
		for j, operand := range rising {
			order := cmp.Compare(i, j)
			for op, want := range map[Op]bool{
				VersionEqual: order == 0, VersionNotEqual: order != 0, VersionLess: order < 0,
				VersionLessOrEqual: order <= 0, VersionGreater: order > 0, VersionGreaterOrEqual: order >= 0,
			} {
				if c := Compare("fw", op, operand); c.MatchesText(stored) != want {
					t.Errorf("%v on %s is not %v", c, stored, want)
				}
			}
		}
	}
}

func TestConditionsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"ppm >= 45":          "ppm>=45",
		"scene = 'Big Hall'": "scene=Big Hall",
		"fw :>= V1.9":        "fw:>=v1.9",
		"Board.fw:==v2":      "Board.fw:=v2",
		" ! duplex ":         "!duplex?",
		"!Location.room?":    "!Location.room?",
		`!"a.b?"`:            `!"a.b?"?`,
		"fw>=v1.9":           "fw>=v1.9",
		`fw:>="v1.9"`:        "fw>=v1.9",
		"fw:>=1.9":           "fw:>=1.9",
		"version(fw)>=1.9":   "version(fw)>=1.9",
		"fw:>=1.10.2":        "as in :>=v1.10.2",
		"name:=vega":         "neither JSON",
		"fw:>=v1.x":          "is not a version",
		"fw:>=v1.9-":         "is not a version",
		"!color=no":          "write 'color!=no'",
		"!":                  "no field name",
		"name!~HP":           "must be followed",
		"duplex!?yes":        "nothing may follow",
	} {
		c, err := ParseCondition(typed)
		if err == nil && c.String() != want || err != nil && (!errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gives %v, %v; want %s", typed, c, err, want)
		}
	}
	if Compare("fw", VersionLess, 1.10).Err() == nil {
		t.Error("the number 1.10 was taken for a version")
	}
}
