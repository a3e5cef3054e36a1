package shape

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/tuple"
)

func TestConditionHint(t *testing.T) {
	for _, c := range []struct{ condition, attribute, want string }{
		{"fw>=1.9", "fw=1.10.2", "leaves out 1.10.2; to compare versions, write 'fw:>=v1.9'"},
		{"fw>=1.9", "fw=1.10", "leaves out 1.10;"},
		{"Board.x>=1.10.0", "Board.x=1.9.0", "lets in 1.9.0; to compare versions, write 'Board.x:>=v1.10.0'"},
		{"fw:>=1.10", "fw=1.10.2", "'fw:>=v1.1', with any last zeros"},
		{"x>=2", "x=v2.1", "'x:>=v2'"},
		{"ppm=>45", "ppm=50", "did you mean 'ppm>=45'?"},
		{"name=~^HP", "ppm=50", "did you mean 'name~^HP'?"},
		{"scene=“Big Hall”", "ppm=50", "did you mean 'scene=Big Hall'?"},
		{"ppm>=20 color=yes", "ppm=50", "give each condition on its own"},
		{"fw>=1.9", "fw=2.0", ""},
		{"fw>=1.9", "fw=1.2.3", ""},
		{"fw<1.9", "fw=unknown", ""},
		{"volts>=1.9", "volts=1.10", ""},
		{"fw:>=v1.9", "fw=1.2", ""},
		{"scene=Big Hall", "scene=Foyer", ""},
	} {
		sample, err := tuple.ParseAttributes(c.attribute)
		template := tuple.Where(c.condition)
		if err != nil || template.Err() != nil {
			t.Fatal(err, template.Err())
		}
		if got := ConditionHint(template.Conditions(), sample); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s on %s: got %q, want %q", c.condition, c.attribute, got, c.want)
		}
	}
}
