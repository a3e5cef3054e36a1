package daemon

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/bus/wire"
)

func TestInterestsKeepTheirReleasedNamesOnTheWire(t *testing.T) {
	interests, id := []wire.Interest{{Pattern: "a"}}, followerID{Daemon: 1, Token: 2}
	const wants = `"wants":[{"pattern":"a"}]`
	for _, c := range []struct {
		value any
		want  string
	}{
		{wire.Subscribe{Interests: interests}, wants},
		{wire.InterestSet{Interests: interests}, wants},
		{change{Interests: interests}, wants},
		{replayCall{followerID: id}, `{"daemon":1,"token":2,"member":0}`},
	} {
		raw, err := codec.Marshal(c.value)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := codec.AppendJSON(nil, raw); err != nil || !strings.Contains(string(got), c.want) {
			t.Errorf("%T is %s (%v), which lacks %s", c.value, got, err, c.want)
		}
	}
}
