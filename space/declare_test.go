package space_test

import (
	"math"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

type money struct{ cents byte }

func (m *money) MarshalMsgpack() ([]byte, error) { return []byte{m.cents}, nil }
func (m *money) UnmarshalMsgpack(b []byte) error { m.cents = b[0]; return nil }

func init() { msgpack.RegisterExt(1, (*money)(nil)) }

func TestExtensionsAndInfinitiesAreStored(t *testing.T) {
	type Bid struct {
		Price money
		Limit float64
	}
	withStore(t, func(t *testing.T, s *site.Site) {
		bids, bid := space.Of[Bid](s.Node("a").Space("bids")), Bid{money{99}, math.Inf(1)}
		must(t, bids.Err())
		must(t, bids.Write(t.Context(), Bid{money{99}, 1}, bid))
		want(t, of(bids.TryTake(t.Context(), tuple.Like(bid))), bid)
		best := space.NewRegister[Bid](s.Node("b").Space("bids"), "best")
		must(t, best.Set(t.Context(), bid))
		want(t, of(best.Swap(t.Context(), Bid{})), bid)
	})
}

func TestATypeThatCannotTravelIsNamedWhenDeclared(t *testing.T) {
	type Histogram struct{ Counts map[int]int }
	onSite(t, func(t *testing.T, s *site.Site) {
		plain := s.Node("a").Space("stats")
		typed := space.Of[Histogram](plain)
		_, takeErr := typed.Take(t.Context(), anything)
		for _, err := range []error{typed.Err(), space.NewRegister[Histogram](plain, "h").Err(), takeErr} {
			if wantError(t, err, tuple.ErrInvalid); !strings.Contains(err.Error(), "Histogram: counts: ") {
				t.Errorf("got %v", err)
			}
		}
	})
}
