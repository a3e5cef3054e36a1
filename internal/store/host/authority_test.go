package host_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func (r *rig) stop(host string) { must(r.t, r.servers[host].Close()) }

func (r *rig) retire(word string, move bool) admin.Retirement {
	r.t.Helper()
	result, err := r.admin.Retire(r.t.Context(), word, admin.RetireOptions{Move: move})
	must(r.t, err)
	return result
}

func (r *rig) retiredDirs(host string) []string {
	dirs, _ := filepath.Glob(r.storeDir(host) + ".retired-*")
	return dirs
}

func wantText(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from: %s", want, got)
		}
	}
}

// forkByRestore leaves the store on "a" and its restored backup on "b", both stopped.
// The backup has jobs 1 and 2, of which b has since taken 1.
func (r *rig) forkByRestore() {
	r.serve("a")
	r.write(1, 2)
	backup := r.backup()
	r.stop("a")
	r.serve("b")
	must(r.t, r.restore(backup, false))
	_, err := r.jobs.Take(r.t.Context(), tuple.Like(Job{1}))
	must(r.t, err)
	r.token()
	r.stop("b")
}

func TestAStoreStopsForGoodAtALaterEpoch(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.forkByRestore()
		r.serve("a")
		r.write(3)
		held, err := r.node.Lock(t.Context(), "door", space.Lease(time.Hour))
		must(t, err)

		r.serve("b")
		second, err := r.servers["b"].Node().Lock(t.Context(), "door")
		must(t, err)
		if !errors.Is(held.Err(), leasing.ErrUnknownLease) || second.Token() <= held.Token() {
			t.Fatalf("token %d was granted while the holder of %d knew only %v", second.Token(), held.Token(), held.Err())
		}
		wantError(t, held.Err(), "on a has given way to a later epoch on b")
		r.awaitRoles("leader", "spare")
		r.wantJobs(2)

		status := r.status()
		if len(status.Problems) != 1 || len(r.retiredDirs("a")) != 1 {
			t.Fatalf("the status is %+v, and a keeps %v", status, r.retiredDirs("a"))
		}
		id := status.Retired[0].ID.String()[:8]
		for _, text := range []string{status.Problems[0].String(), r.logs["a"].String(), r.logs["b"].String()} {
			wantText(t, text, "has stopped on a", "the one on b", "djinn cluster retire "+id+" --move")
		}

		// Alone, and restarted, it neither serves the old store nor makes a new one.
		r.stop("b")
		r.stop("a")
		r.serve("a")
		if _, err := r.Node("newcomer").Store().TryLock(t.Context(), "door"); !errors.Is(err, space.ErrNoStore) {
			t.Errorf("with only a running, a lock gave %v", err)
		}
		_, err = r.admin.Status(t.Context())
		wantError(t, err, "djinn cluster retire "+id)

		r.serve("b")
		r.awaitRoles("leader", "spare")
		if moved := r.retire(id, true).Moved; moved != (admin.Moved{Tuples: 1}) {
			t.Errorf("the move gave %+v", moved)
		}
		r.wantJobs(2, 3)
		r.stop("a")
		r.serve("a")
		r.awaitRoles("leader", "spare")
		if status := r.status(); len(status.Problems) > 0 || len(status.Retired) != 1 {
			t.Errorf("once settled, the status is %+v", status)
		}
		must(t, os.RemoveAll(r.retiredDirs("a")[0]))
		if time.Sleep(2 * time.Second); len(r.status().Retired) > 0 {
			t.Error("deleted data is still listed")
		}
	})
}

func TestAStoreListensBeforeItGrants(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.forkByRestore()
		r.serve("b")
		r.write(3)
		// The program that is nearest to a, and the first to ask, is served by b.
		r.serve("a")
		must(t, space.Of[Job](r.servers["a"].Node().Space("jobs")).Write(t.Context(), Job{4}))
		r.wantJobs(2, 3, 4)
		r.awaitRoles("leader", "spare")
		if moved := r.retire("a", true).Moved; moved != (admin.Moved{}) {
			t.Errorf("a had taken writes: %+v", moved)
		}
	})
}

func TestACallWaitsWhileItsStoreListens(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.forkByRestore()
		r.serve("a")
		granted := make(chan uint64, 1)
		go func() {
			lock, err := r.servers["a"].Node().Lock(t.Context(), "door")
			if err != nil {
				t.Error(err)
				close(granted)
				return
			}
			granted <- lock.Token()
		}()
		time.Sleep(50 * time.Millisecond)
		r.serve("b")
		if token, epoch := <-granted, r.status().Epoch; token <= epoch {
			t.Errorf("token %d is from before epoch %d", token, epoch)
		}
	})
}

func TestARetirementThatACrashCutShortIsFinished(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.forkByRestore()
		must(t, os.WriteFile(filepath.Join(r.storeDir("a"), "retired.json"), []byte("{}"), 0o600))
		r.serve("a")
		if _, err := r.jobs.Count(t.Context()); !errors.Is(err, space.ErrNoStore) || len(r.retiredDirs("a")) != 1 {
			t.Errorf("a client got %v, and a keeps %v", err, r.retiredDirs("a"))
		}
	})
}

func TestAMajorityThatWasOnlyCutOffStopsAndGivesUpItsTuples(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		r.write(1)
		time.Sleep(time.Second)
		operator := admin.Store{Client: r.Node("operator").Client, Name: "default"}
		r.Partition(r.Host("c"), r.Host("operator"))
		r.write(2)
		held, err := r.node.Lock(t.Context(), "door", space.Lease(time.Hour))
		must(t, err)
		_, err = operator.Recover(t.Context(), "c")
		must(t, err)
		r.Heal()
		time.Sleep(time.Minute)

		r.awaitRoles("leader", "spare", "spare")
		wantError(t, held.Err(), "later epoch on c")
		r.wantJobs(1)
		r.retire("a", true)
		r.retire("b", true)
		r.wantJobs(1, 2)
		if status := r.status(); len(status.Problems) > 0 || len(status.Retired) != 2 {
			t.Errorf("once settled, the status is %+v", status)
		}
	})
}

func TestANewEpochDelaysTheLocksOfHoldersThatCannotHear(t *testing.T) {
	for name, beginEpoch := range map[string]func(*rig){
		"restore": func(r *rig) { must(r.t, r.restore(r.backup(), true)) },
		"recover": func(r *rig) {
			r.kill("a")
			r.kill("b")
			_, err := r.admin.Recover(r.t.Context(), "c")
			must(r.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				if name == "recover" {
					r.serveThree()
				} else {
					r.serve("a")
				}
				held, err := r.Node("holder").Lock(t.Context(), "door", space.Lease(30*time.Second))
				must(t, err)
				time.Sleep(time.Second)
				r.Partition(r.Host("holder"))
				beginEpoch(r)
				_, err = r.node.Store().TryLock(t.Context(), "another")
				must(t, err)
				_, err = r.node.Lock(t.Context(), "door")
				if must(t, err); held.Remaining() > 0 {
					t.Errorf("both hold the lock, for %v", held.Remaining())
				}
			})
		})
	}
}

func TestAMoveKnowsTheNewestTuplesByTheirContents(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serve("a")
		for range 3 { // More than are fingerprinted.
			must(t, r.node.Space("many").Write(t.Context(), tuple.Of(repeat(Job{0}, 500)...)...))
		}
		open, err := r.node.Transactions().Begin(t.Context())
		must(t, err)
		must(t, r.jobs.In(open).Write(t.Context(), Job{1}))
		r.write(2)
		backup := r.backup()
		must(t, open.Commit(t.Context()))
		r.stop("a")
		r.serve("b")
		must(t, r.restore(backup, false))
		must(t, r.node.Space("many").Delete(t.Context()))
		must(t, r.restore(r.backup(), true)) // The record outlasts further epochs.
		r.serve("a")
		r.awaitRoles("leader", "spare")
		if moved := r.retire("a", true).Moved; moved.Tuples != 1 {
			t.Errorf("the move gave %+v", moved)
		}
		r.wantJobs(2, 1)
	})
}

func repeat(v any, n int) (all []any) {
	for range n {
		all = append(all, v)
	}
	return all
}

// A visitor is a program that came with the younger of two stores.
type visitor struct {
	*djinn.Node
	log *logBuffer
}

// startApart makes a store on "a", with job 1, and a younger one on "laptop", with job 2.
func (r *rig) startApart(changes ...func(*server.Config)) visitor {
	r.Host("a")
	r.Partition(r.Host("laptop"), r.Host("visitor"))
	r.serve("a")
	r.write(1)
	r.serve("laptop", changes...)
	v := visitor{log: new(logBuffer)}
	v.Node = r.Node("visitor", djinn.Logger(slog.New(slog.NewTextHandler(v.log, nil))))
	must(r.t, space.Of[Job](v.Space("jobs")).Write(r.t.Context(), Job{2}))
	return v
}

func (r *rig) meet() {
	for _, host := range []string{"laptop", "visitor"} {
		r.Host(host).Unplug()
	}
	r.Heal()
	time.Sleep(time.Second)
	for _, host := range []string{"laptop", "visitor"} {
		r.Host(host).Plug()
	}
	time.Sleep(10 * time.Second)
}

func TestTheYoungerStoresHolderLosesALockThatBothGranted(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		ctx, long := t.Context(), space.Lease(time.Hour)
		v := r.startApart()
		homeLog := new(logBuffer)
		home := r.Node("home", djinn.Logger(slog.New(slog.NewTextHandler(homeLog, nil))))
		r.Partition(r.Host("laptop"), r.Host("visitor"))
		lock := func(node *djinn.Node, name string) *space.Lock {
			l, err := node.Lock(ctx, name, long)
			must(t, err)
			return l
		}
		older, younger, unshared := lock(home, "door"), lock(v.Node, "door"), lock(v.Node, "window")
		lock(home, "gate")
		detached := lock(v.Node, "gate").Detach()
		r.meet()

		must(t, errors.Join(older.Err(), unshared.Err()))
		wantError(t, younger.Err(), "on a, has granted the lock too")
		for _, log := range []*logBuffer{homeLog, v.log} {
			if wantText(t, log.String(), "on a", "on laptop", "djinn cluster retire"); strings.Count(log.String(), "two stores") != 1 {
				t.Errorf("a holder was not warned just once: %s", log)
			}
		}
		renewals, err := v.Store().Leases().Renew(ctx, leasing.Lease{ID: detached, Term: time.Hour})
		if must(t, err); !errors.Is(renewals[0].Err, leasing.ErrUnknownLease) {
			t.Errorf("renewing a detached lock gave %+v", renewals[0])
		}

		// The rule holds for what either grants after they have met.
		lock(home, "window")
		time.Sleep(time.Second)
		wantError(t, unshared.Err(), "has granted the lock too")
		hatch := lock(home, "hatch")
		if _, err := v.Store().TryLock(ctx, "hatch"); !errors.Is(err, space.ErrLocked) {
			t.Errorf("a lock that the older store had granted gave %v", err)
		}
		time.AfterFunc(time.Minute, func() { _ = hatch.Unlock(ctx) })
		if lock(v.Node, "hatch"); hatch.Err() == nil {
			t.Error("a waiter was given a lock that the older store had granted")
		}
	})
}

func TestRetiringOneOfTwoStoresMovesItsTuplesAndItsClients(t *testing.T) {
	for name, change := range map[string]func(*server.Config){"on disk": func(*server.Config) {}, "in memory": inMemory} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				ctx := t.Context()
				v := r.startApart(change)
				jobs := space.Of[Job](v.Space("jobs"))
				_, err := jobs.WriteLeased(ctx, time.Hour, Job{3})
				must(t, err)
				claim, err := jobs.Claim(ctx, tuple.Like(Job{2}))
				must(t, err)
				must(t, v.Mailbox("box").Create(ctx))
				must(t, v.Mailbox("box").Send(ctx, Job{4}))
				held, err := v.Lock(ctx, "door", space.Lease(time.Hour))
				must(t, err)
				r.meet()

				var backup bytes.Buffer
				result, err := r.admin.Retire(ctx, "laptop", admin.RetireOptions{
					Move: true, Backup: func(write func(io.Writer) error) error { return write(&backup) },
				})
				if must(t, err); result.Moved != (admin.Moved{Tuples: 3}) {
					t.Errorf("the move gave %+v", result.Moved)
				}
				time.Sleep(time.Second)
				wantError(t, held.Err(), "was retired in favour of the one on a")
				if claim.Err() == nil {
					t.Error("a claim outlived its store")
				}
				must(t, jobs.Write(ctx, Job{5}))
				r.wantJobs(1, 2, 3, 5)
				_, err = r.node.Mailbox("box").TryReceive(ctx)
				must(t, err)
				_, err = r.admin.Retire(ctx, "a", admin.RetireOptions{})
				wantError(t, err, "only store")
				if again := r.retire(result.Retired.Store.String()[:8], true).Moved; again != (admin.Moved{Before: 3}) {
					t.Errorf("a second move gave %+v", again)
				}
				time.Sleep(61 * time.Minute)
				r.wantJobs(1, 2, 5)

				r.serve("copy", func(c *server.Config) { c.Store.Name = "copy" })
				r.admin.Name, r.jobs = "copy", space.Of[Job](r.node.Store("copy").Space("jobs"))
				must(t, r.restore(backup.Bytes(), false))
				r.wantJobs(2, 3)
			})
		})
	}
}

func TestAnInterruptedMoveGoesOnWhereItStopped(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const total = 3500
		v := r.startApart()
		var many []any
		for n := range total {
			many = append(many, Job{n})
		}
		must(t, v.Space("many").Write(t.Context(), tuple.Of(many...)...))
		r.meet()
		r.stop("a")
		r.serve("a", func(c *server.Config) { c.Store.MaxBytes = 200_000 })
		time.Sleep(time.Second)
		_, err := r.admin.Retire(t.Context(), "laptop", admin.RetireOptions{Move: true})
		wantError(t, err, "the same command goes on from here")
		if n, _ := r.node.Space("many").Count(t.Context()); n == 0 || n == total || len(r.status().Problems) != 1 {
			t.Fatalf("%d tuples had moved, and the status is %+v", n, r.status())
		}

		r.kill("laptop")
		r.stop("a")
		r.serve("a")
		r.serve("laptop")
		time.Sleep(time.Second)
		go func() { _, _ = r.admin.Retire(t.Context(), "laptop", admin.RetireOptions{Move: true}) }()
		r.retire("laptop", true)
		synctest.Wait()
		want := make([]int, total)
		for n := range want {
			want[n] = n
		}
		r.jobs = space.Of[Job](r.node.Space("many"))
		r.wantJobs(want...)
	})
}

func TestAMemberThatMissedItsStoresRetirementFollows(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.Host("operator")
		r.Partition(r.Host("other"))
		r.serveThree()
		r.Partition(r.Host("other"))
		r.serve("other")
		r.write(1)
		must(t, space.Of[Job](r.servers["other"].Node().Space("jobs")).Write(t.Context(), Job{2}))
		r.kill("c")
		r.Heal()
		time.Sleep(time.Minute)
		r.retire("a", true)
		r.serve("c")
		r.awaitRoles("leader", "spare", "spare", "spare")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, r.jobs.Write(ctx, Job{3}))
		r.wantJobs(2, 1, 3)
	})
}

// The registrar of a member that returns still lists the old leader, which is the one that was recovered.
func TestAnItemLeftOfAnEarlierEpochIsNoProblem(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.serveThree()
		r.write(1)
		must(t, r.servers["b"].Close())
		must(t, r.servers["c"].Close())
		time.Sleep(3 * time.Second)
		_, err := r.admin.Recover(t.Context(), "a")
		must(t, err)
		r.serve("b")
		r.serve("c")
		time.Sleep(2 * time.Second)
		for _, p := range r.status().Problems {
			if strings.Contains(p.Detail, "still in the earlier epoch") {
				t.Error(p)
			}
		}
	})
}
