//go:build promises

package promises

import (
	"errors"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// join returns a node of the tree in the site's group.
func (s *site) join(options ...djinn.Option) *djinn.Node {
	node, err := djinn.Join(s.t.Context(), append(options, djinn.IgnoreEnvironment(), djinn.Interfaces("lo"), djinn.Group(s.group),
		djinn.State(s.path("node")), djinn.Timeout(proc.Patience))...)
	check(s.t, err)
	s.t.Cleanup(func() { node.Close() })
	return node
}

func TestAReleasedStoreKeepsWhatDoesNotFit(t *testing.T) {
	type Job struct{ Frame int }
	eachRelease(t, func(t *testing.T, release proc.Release) {
		s := newSite(t, release.Build, release.Build)
		s.serve("--memory")
		s.run(`space write render Job {"frame":"one"}`)
		s.run(`space write render Job {"frame":2}`)
		jobs, err := space.Of[Job](s.join().Space("render")).TakeBatch(t.Context(), 2, tuple.Template{})
		if len(jobs) != 1 || !errors.Is(err, tuple.ErrInvalid) || !strings.HasSuffix(err.Error(), "; moved to render.failed") {
			t.Errorf("got %v, %v", jobs, err)
		}
		if kept := s.run("space read --all render.failed", `"one"`); strings.Count(kept, "\n") != 1 {
			t.Errorf("the space of failures holds %s", kept)
		}
	})
}

func TestAStoreThatOutgrewTheDefaultCapStillTakesWrites(t *testing.T) {
	const small = "--max-memory 128MiB" // whose store holds 32 MiB
	eachRelease(t, func(t *testing.T, release proc.Release) {
		s := newSite(t, release.Build, proc.Build)
		s.serve("")
		bulk := s.join().Space("bulk")
		for range 35 {
			check(t, bulk.Write(t.Context(), tuple.Must("Bulk", tuple.Fields{"pad": strings.Repeat("x", 1_000_000)})))
		}
		s.servers = proc.Build
		for range 2 {
			s.server.Stop()
			s.serve(small)
			s.run("space write bulk Small {}")
		}
	})
}
