package lookup

import (
	"context"
	"strings"
	"testing"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/remote"
)

func TestOnlyAServiceWithNoUsableMethodIsRefused(t *testing.T) {
	type stats struct{ Counts map[int]int }
	bad := remote.Func(func(context.Context, struct{}) (stats, error) { return stats{}, nil })
	good := remote.Func(func(context.Context, struct{}) (int, error) { return 1, nil })
	source := events.NewSource[stats]("Changed")
	defer source.Close()
	for name, c := range map[string]struct {
		sets    []remote.Methods
		refused bool
	}{
		"alone":           {[]remote.Methods{{"Stats": bad}}, true},
		"a source":        {[]remote.Methods{source.Methods()}, true},
		"beside another":  {[]remote.Methods{{"Stats": bad, "Level": good}}, false},
		"beside a source": {[]remote.Methods{source.Methods(), {"Level": good}}, false},
	} {
		_, err := newRegisterConfig([]RegisterOption{Handler(c.sets...)})
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "counts") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
