package djinn_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestOptionsBeatVariables(t *testing.T) {
	for _, name := range []string{"DJINN_GROUP", "DJINN_IFACE", "DJINN_KEY_FILE", "DJINN_ACL_FILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("DJINN_TIMEOUT", "7 seconds")
	t.Setenv("DJINN_MULTICAST", "true")
	synctest.Test(t, func(t *testing.T) {
		s := site.New(t)
		s.Server("hub")
		// The locator names no server, so only multicast finds one.
		search := func(options ...djinn.Option) (time.Duration, error) {
			node, err := djinn.Join(s.Context("client"), append(options, djinn.State(s.State("client")), djinn.Locator("10.9.9.9"), djinn.NoPeers())...)
			if err != nil {
				return 0, err
			}
			defer node.Close()
			began := time.Now()
			_, err = node.Lookup(t.Context(), lookup.Type("printer"))
			return time.Since(began), err
		}
		if _, err := search(); err != nil {
			t.Errorf("with DJINN_MULTICAST: %v", err)
		}
		for want, options := range map[time.Duration][]djinn.Option{
			7 * time.Second: {djinn.Group("empty")},
			time.Second:     {djinn.Group("empty"), djinn.Timeout(time.Second)},
			2 * time.Second: {djinn.IgnoreEnvironment()},
		} {
			if took, err := search(options...); !errors.Is(err, lookup.ErrNoRegistrar) || took != want {
				t.Errorf("got %v after %v, want no registrar after %v", err, took, want)
			}
		}
		t.Setenv("DJINN_TIMEOUT", "7")
		if _, err := search(); !errors.Is(err, remote.ErrInvalid) || !strings.Contains(err.Error(), "DJINN_TIMEOUT") {
			t.Errorf("a timeout with no unit gave %v", err)
		}
	})
}
