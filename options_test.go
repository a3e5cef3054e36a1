package djinn

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/remote"
)

func TestOptionsBeatVariables(t *testing.T) {
	t.Setenv("DJINN_TIMEOUT", "7 seconds")
	t.Setenv("DJINN_MULTICAST", "true")
	for _, c := range []struct {
		option    Option
		timeout   time.Duration
		multicast bool
	}{{Group("lab"), 7 * time.Second, true}, {Timeout(time.Second), time.Second, true}, {IgnoreEnvironment(), 0, false}} {
		if s, err := newSettings([]Option{c.option}); err != nil || s.timeout != c.timeout || s.multicast != c.multicast {
			t.Errorf("got %v, %v, %v; want %v, %v", s.timeout, s.multicast, err, c.timeout, c.multicast)
		}
	}
	t.Setenv("DJINN_TIMEOUT", "7")
	if _, err := newSettings(nil); !errors.Is(err, remote.ErrInvalid) || !strings.Contains(err.Error(), "DJINN_TIMEOUT") {
		t.Errorf("a timeout with no unit gave %v", err)
	}
}
