package host_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

func (r *rig) wantStores(n int) {
	r.t.Helper()
	if all, err := admin.All(r.t.Context(), r.node.Client); err != nil || len(all) != n {
		r.t.Errorf("want %d stores, got %+v, %v", n, all, err)
	}
}

func TestServersThatStartTogetherEndWithOneStore(t *testing.T) {
	for _, gap := range []time.Duration{0, time.Millisecond, 400 * time.Millisecond, time.Second, 3 * time.Second} {
		t.Run(fmt.Sprint("gap ", gap), func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				// Each server's own program writes as soon as it can.
				written := make(chan error, 3)
				for _, host := range []string{"a", "b", "c"} {
					r.serve(host)
					jobs := space.Of[Job](r.servers[host].Node().Space("jobs"))
					go func() { written <- jobs.Write(t.Context(), Job{1}) }()
					time.Sleep(gap)
				}
				must(t, errors.Join(<-written, <-written, <-written))
				r.awaitRoles("leader", "spare", "spare")
				r.wantStores(1)
				r.wantJobs(1, 1, 1)
			})
		})
	}
}

func TestOnlyANewStoreWaitsOutTheProbe(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		start := time.Now()
		r.serve("a")
		before := r.status()
		r.write(1)
		if took := time.Since(start); took < time.Second || took > 1100*time.Millisecond || !before.Provisional {
			t.Errorf("the first write took %v; provisional = %v", took, before.Provisional)
		}
		must(t, r.servers["a"].Close())
		start = time.Now()
		r.serve("a")
		must(t, space.Of[Job](r.servers["a"].Node().Space("jobs")).Write(t.Context(), Job{2}))
		if took := time.Since(start); took > 500*time.Millisecond {
			t.Errorf("a write after a restart took %v", took)
		}
		if after := r.status(); after.Provisional || after.ID != before.ID || after.Epoch != before.Epoch {
			t.Errorf("a restart made %+v of %+v", after, before)
		}
		r.wantJobs(1, 2)
	})
}

func TestASpareReplacesOnlyAStoreThatWasNeverWritten(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"a", "b", "c"} {
			r.serve(host)
		}
		r.awaitRoles("leader", "spare", "spare")
		must(t, r.servers[r.leader()].Close())
		r.awaitRoles("leader", "spare")
		r.write(1)
		time.Sleep(time.Second)
		must(t, r.servers[r.leader()].Close())
		time.Sleep(time.Minute)
		all, err := admin.All(t.Context(), r.node.Client)
		if must(t, err); len(all) != 1 || all[0].Voters() != 0 || all[0].Outage() == nil {
			t.Errorf("with only a spare left, lookup shows %+v", all)
		}
	})
}

func TestTwoEstablishedStoresAreReported(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.Partition(r.Host("laptop"))
		r.serve("a")
		r.Partition(r.Host("laptop"))
		r.serve("laptop")
		r.write(1)
		must(t, space.Of[Job](r.servers["laptop"].Node().Space("jobs")).Write(t.Context(), Job{2}))
		r.Host("laptop").Unplug()
		r.Heal()
		time.Sleep(2 * time.Second)
		r.Host("laptop").Plug()
		time.Sleep(10 * time.Second)

		for host, log := range r.logs {
			if n := strings.Count(log.String(), "two stores are called"); n != 1 {
				t.Errorf("%s reported the conflict %d times", host, n)
			}
		}
		r.wantJobs(1)
		if _, err := r.Node("newcomer").Space("jobs").Count(t.Context()); !errors.Is(err, space.ErrTwoStores) {
			t.Errorf("a new client got %v", err)
		}
		_, err := r.admin.Status(t.Context())
		wantError(t, err, "--store")
	})
}

func TestAStoreInMemoryKeepsItsIDAndItsTokensRise(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("registrar", func(c *server.Config) { c.Store.Off = true })
		r.serve("a", inMemory)
		r.write(1)
		before, token := r.status(), r.token()
		r.kill("a") // which leaves its item at the other registrar
		time.Sleep(time.Second)
		r.serve("a", inMemory)
		time.Sleep(3 * time.Second)
		if after := r.status(); after.ID != before.ID || after.Epoch <= before.Epoch || !after.Memory {
			t.Errorf("a restart made %+v of %+v", after, before)
		}
		if next := r.token(); next <= token {
			t.Errorf("token %d followed %d", next, token)
		}
		r.wantJobs()
	})
}

func TestADirectoryKeepsItsStoresName(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a")
		must(t, r.servers["a"].Close())
		r.serve("a", func(c *server.Config) { c.Store.Name = "render" }) // the unused one goes
		must(t, space.Of[Job](r.node.Store("render").Space("jobs")).Write(t.Context(), Job{1}))
		must(t, r.servers["a"].Close())

		_, err := server.Start(r.Context("a"), server.Config{State: r.State("a"), Logger: r.Logger("a"), Store: server.StoreConfig{Name: "other"}})
		wantError(t, err, `holds the store "render", not "other"`)
		r.serve("a")
		r.jobs = space.Of[Job](r.node.Store("render").Space("jobs"))
		r.wantJobs(1)
	})
}

func TestAServerDoesNotGiveWayToItsOwnOldItem(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("registrar", func(c *server.Config) { c.Store.Off = true })
		r.serve("a")
		r.write(1)
		r.kill("a")
		must(t, os.RemoveAll(r.storeDir("a")))
		r.serve("a")
		time.Sleep(2 * time.Second)
		r.jobs = space.Of[Job](r.Node("newcomer").Space("jobs"))
		r.write(2)
		r.wantJobs(2)
	})
}
