package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

func TestAStoreGrowsWhileItIsWritten(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("b", joining) // before there is anything to join
		r.serve("a")
		r.write(0)
		r.serve("c")
		added := make(chan error, 1)
		time.AfterFunc(time.Second, func() {
			_, err := r.admin.Add(t.Context(), "c")
			added <- err
		})
		want := []int{0}
		for n := 1; n < 60; n++ {
			start := time.Now()
			r.write(n)
			if took := time.Since(start); took > 0 {
				t.Errorf("write %d waited %v", n, took)
			}
			want = append(want, n)
			time.Sleep(50 * time.Millisecond)
		}
		must(t, <-added)
		r.awaitRoles("leader", "follower", "follower")
		if _, err := r.admin.Add(t.Context(), "b"); err != nil {
			t.Errorf("adding a member again gave %v", err)
		}
		if _, err := r.admin.Add(t.Context(), "nobody"); !errors.Is(err, lookup.ErrNoMatch) {
			t.Errorf("adding an unknown server gave %v", err)
		}
		wantError(t, r.restore(r.backup(), true), "several members")
		r.kill("a")
		r.wantJobs(want...)
	})
}

func TestAStoreInMemoryCannotGrow(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a", inMemory)
		r.write(1)
		r.serve("b")
		r.awaitRoles("leader", "spare")
		_, err := r.admin.Add(t.Context(), "b")
		wantError(t, err, "in memory")
	})
}

func TestMembersSurviveAChangeOfAddress(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		r.write(1)
		r.Host("a").Interface("eth0").SetAddrs("10.1.7.1/16")
		r.Host("b").Interface("eth0").SetAddrs("10.1.7.2/16")
		r.Host("c").Interface("eth0").SetAddrs("10.1.7.3/16")
		r.awaitRoles("leader", "follower", "follower")
		r.write(2)

		for _, host := range []string{"a", "b", "c"} {
			r.kill(host)
		}
		for _, host := range []string{"a", "b", "c"} {
			r.serve(host, func(c *server.Config) { c.Listen = ":7999" })
		}
		r.awaitRoles("leader", "follower", "follower")
		r.wantJobs(1, 2)
	})
}

func TestMembersThatMetAtOneRegistrarOutliveIt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a", func(c *server.Config) { c.NoMulticast = true })
		byLocator := func(c *server.Config) { c.NoMulticast, c.Locators, c.Store.Join = true, []string{"a"}, true }
		r.serve("b", byLocator)
		r.serve("c", byLocator)
		must(t, r.node.Finder().SetLocators("a", "b", "c"))
		r.awaitRoles("leader", "follower", "follower")
		r.write(1)
		for _, host := range []string{"a", "b", "c"} {
			r.kill(host)
		}
		r.serve("b", byLocator)
		r.serve("c", byLocator)
		r.wantJobs(1)
	})
}

func TestRemovedMembersBecomeSpares(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		r.write(1)
		r.kill("c")
		time.Sleep(15 * time.Second)
		_, err := r.admin.Remove(t.Context(), "b")
		wantError(t, err, "would stop the store")
		for _, host := range []string{"c", "a"} {
			_, err = r.admin.Remove(t.Context(), host)
			must(t, err)
		}
		r.serve("c") // which has yet to learn of it
		r.awaitRoles("leader", "spare", "spare")
		r.write(2)
		if _, err := os.Stat(filepath.Join(r.storeDir("c")+".previous", "store.json")); err != nil {
			t.Errorf("the old data was not kept: %v", err)
		}

		_, err = r.admin.Add(t.Context(), "a")
		must(t, err)
		_, err = r.admin.Remove(t.Context(), "b")
		must(t, err)
		r.wantJobs(1, 2)
	})
}

func TestRecoveryFromALostMajority(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		_, err := r.admin.Recover(t.Context(), "c")
		wantError(t, err, "needs no recovery")
		r.write(1, 2)
		before, token := r.status(), r.token()
		r.kill("a")
		r.kill("b")
		wantError(t, r.status().Err(), "no leader")
		_, err = r.admin.Recover(t.Context(), "a")
		wantError(t, err, "out of reach")

		after, err := r.admin.Recover(t.Context(), "c")
		must(t, err)
		if after.ID != before.ID || after.Epoch <= before.Epoch || !after.Available {
			t.Errorf("recovery made %+v of %+v", after, before)
		}
		r.write(3)
		if next := r.token(); next <= token {
			t.Errorf("token %d followed %d", next, token)
		}
		r.serve("a")
		r.awaitRoles("leader", "spare")
		r.wantJobs(1, 2, 3)
	})
}
