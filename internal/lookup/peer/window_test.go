package peer

import (
	"testing"
	"time"
)

func TestHowLongASearchListens(t *testing.T) {
	const ms = time.Millisecond
	asked := time.Now()
	for name, c := range map[string]struct {
		events func(*gathering)
		want   time.Duration
	}{
		"nobody":           {func(*gathering) {}, 100 * ms},
		"a quick peer":     {func(g *gathering) { g.heard(asked.Add(5*ms), 1) }, 100 * ms},
		"a slow peer":      {func(g *gathering) { g.heard(asked.Add(90*ms), 1) }, 180 * ms},
		"many peers":       {func(g *gathering) { g.heard(asked.Add(5*ms), 65) }, 400 * ms},
		"a prompt wake":    {func(g *gathering) { g.woke(asked.Add(100*ms), asked.Add(101*ms)) }, 100 * ms},
		"a stall":          {func(g *gathering) { g.woke(asked.Add(100*ms), asked.Add(150*ms)) }, 200 * ms},
		"asked again late": {func(g *gathering) { g.heard(asked.Add(5*ms), 1); g.askedAgain = asked.Add(95 * ms) }, 115 * ms},
		"a long stream, with a deadline": {func(g *gathering) {
			g.patient = true
			g.heard(asked, 1)
			g.heard(asked.Add(1600*ms), 2)
		}, 1850 * ms},
		"an endless stream": {func(g *gathering) {
			for i := range 1000 {
				g.heard(asked.Add(time.Duration(i)*10*ms), 1)
			}
		}, 1500 * ms},
	} {
		g := newGathering(asked, time.Time{}, false, false)
		c.events(&g)
		if got := g.quietAt().Sub(asked); got != c.want {
			t.Errorf("%s: it listens for %v, want %v", name, got, c.want)
		}
	}
}
