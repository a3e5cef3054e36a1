package host_test

import (
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

func budget(bytes int64) func(*server.Config) {
	return func(c *server.Config) { c.MaxMemory = bytes }
}

func capAt(bytes int) func(*server.Config) {
	return func(c *server.Config) { c.Store.MaxBytes = bytes }
}

func (r *rig) writeBulk() error {
	return r.node.Space("bulk").Write(r.t.Context(), tuple.Must("Bulk", tuple.Fields{"pad": strings.Repeat("x", 600_000)}))
}

func TestAStoreHoldsNoMoreThanItsSmallestMemberHasRoomFor(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a", budget(1<<30))
		must(t, r.writeBulk())
		r.serve("b", joining, budget(1<<30))
		r.serve("c", joining, capAt(1_000_000))
		r.awaitRoles("leader", "follower", "follower")
		time.Sleep(time.Second)
		wantError(t, r.writeBulk(), "at most 1000000")
		r.kill(r.leader())
		r.write(1)
		time.Sleep(10 * time.Second)
		wantError(t, r.writeBulk(), "at most 1000000")
	})
}

func TestAStoreOverItsCapOpensWholeAndCanBeEmptied(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a")
		r.write(1, 2, 3)
		must(t, r.writeBulk())
		must(t, r.servers["a"].Close())
		r.serve("a", capAt(100_000))
		r.wantJobs(1, 2, 3)
		wantError(t, r.jobs.Write(t.Context(), Job{4}), "stored bytes limit")
		_, err := r.node.Space("bulk").Take(t.Context(), tuple.Type("Bulk"))
		must(t, err)
		r.write(4)
	})
}
