package host_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func TestWorkCarriesOnWithinTwoSecondsOfLosingTheLeader(t *testing.T) {
	for name, lose := range map[string]func(r *rig, leader string){
		"stopped":     func(r *rig, leader string) { r.servers[leader].Close() },
		"killed":      (*rig).kill,
		"powered off": func(r *rig, leader string) { r.Host(leader).Crash() },
		"frozen":      func(r *rig, leader string) { r.Host(leader).Pause() },
		"cut off":     func(r *rig, leader string) { r.Partition(r.Host(leader)) },
		"cut from members only": func(r *rig, leader string) {
			r.Block(r.Host(leader), r.Host("b"))
			r.Block(r.Host(leader), r.Host("c"))
		},
		"deaf to members": func(r *rig, leader string) {
			r.Block(r.Host("b"), r.Host(leader))
			r.Block(r.Host("c"), r.Host(leader))
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) { testFailover(t, r, lose) })
		})
	}
}

func testFailover(t *testing.T, r *rig, lose func(*rig, string)) {
	r.serveThree()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r.write(1)
	claim, err := r.jobs.Claim(ctx, tuple.Where("n=1"))
	must(t, err)
	lock, err := r.node.Lock(ctx, "door")
	must(t, err)
	other := r.Node("other")
	theirs := space.Of[Job](other.Space("jobs"))
	subscription, err := theirs.Notify(ctx)
	must(t, err)
	defer subscription.Close()
	waits := make(chan error, 2)
	go func() {
		_, err := theirs.Take(ctx, tuple.Where("n=2"))
		waits <- err
	}()
	go func() {
		_, err := other.Lock(ctx, "door")
		waits <- err
	}()

	var lost time.Time
	must(t, r.node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
		must(t, r.jobs.In(tx).Write(ctx, Job{2}))
		time.Sleep(time.Second)
		lost = time.Now()
		lose(r, "a")
		return r.jobs.In(tx).Write(ctx, Job{3})
	}))
	must(t, claim.Ack(ctx, Job{4}))
	must(t, lock.Unlock(ctx))
	must(t, errors.Join(<-waits, <-waits))
	want := 2
	for event, err := range subscription.Events(ctx) {
		if err != nil || event.Value.N != want {
			t.Fatalf("got event %+v, %v; want job %d", event, err, want)
		}
		if want++; want > 4 {
			break
		}
	}
	if took := time.Since(lost); took > 2*time.Second {
		t.Errorf("the failover took %v", took)
	}
	r.wantJobs(3, 4)
}

func TestAMinorityGrantsNothing(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		r.write(1)
		stranded := r.Node("stranded")
		held, err := stranded.Lock(t.Context(), "door")
		must(t, err)
		r.Partition(r.Host("a"), r.Host("stranded"))

		next, err := r.node.Lock(t.Context(), "door")
		must(t, err)
		if held.Err() == nil || next.Token() <= held.Token() {
			t.Errorf("the lock passed on with token %d while its holder, with %d, saw %v", next.Token(), held.Token(), held.Err())
		}
		_, lockErr := stranded.Store().TryLock(t.Context(), "free")
		_, takeErr := stranded.Space("jobs").TryTake(t.Context(), tuple.Template{})
		_, readErr := stranded.Space("jobs").TryRead(t.Context(), tuple.Template{})
		for _, err := range []error{lockErr, takeErr, readErr} {
			wantError(t, err, "majority")
		}
		r.Heal()
		r.awaitRoles("leader", "follower", "follower")
		r.wantJobs(1)
	})
}

func TestRepeatedFailoversDoNotKeepADeadHoldersLock(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		_, err := r.Node("holder").Lock(t.Context(), "door", space.Lease(3*time.Second))
		must(t, err)
		granted := time.Now()
		r.Host("holder").Crash()
		for failovers := 1; ; failovers++ {
			leader := r.leader()
			r.kill(leader)
			r.serve(leader)
			if _, err := r.node.Store().TryLock(t.Context(), "door"); err == nil {
				break
			} else if !errors.Is(err, space.ErrLocked) || failovers == 12 {
				t.Fatalf("after %d failovers: %v", failovers, err)
			}
			time.Sleep(600 * time.Millisecond)
		}
		if lasted := time.Since(granted); lasted < 3*time.Second {
			t.Errorf("a lease of 3 s ended after %v", lasted)
		}
	})
}
