package host_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

var writeFixture = flag.Bool("write-fixture", false, "save a store of the present format under testdata, if there is none")

// fillFixture leaves tuples, a leased one, a claim, a lock, a register, a mailbox, an open
// transaction, a delayed tuple, a failure and a booking. The jobs that are to survive are base+1 to base+4.
func (r *rig) fillFixture(base int) {
	t, ctx := r.t, r.t.Context()
	r.write(base+1, base+2, -1)
	_, err := r.jobs.Take(ctx, tuple.Where("n=-1"))
	must(t, err)
	_, err = r.jobs.WriteLeased(ctx, time.Hour, Job{base + 3})
	must(t, err)
	_, err = r.jobs.WriteLeased(ctx, time.Minute, Job{-2})
	must(t, err)
	must(t, r.node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error { return r.jobs.In(tx).Write(ctx, Job{base + 4}) }))
	open, err := r.node.Transactions().Begin(ctx)
	must(t, err)
	must(t, r.jobs.In(open).Write(ctx, Job{-3}))
	_, err = r.jobs.Claim(ctx, tuple.Like(Job{base + 2}))
	must(t, err)
	lock, err := r.node.Lock(ctx, fmt.Sprint("door", base))
	must(t, err)
	must(t, space.NewRegister[int64](r.node.Space("jobs"), "token").Set(ctx, int64(lock.Token())))
	box := r.node.Mailbox(fmt.Sprint("box", base))
	must(t, box.Create(ctx))
	must(t, box.Send(ctx, Job{base}))

	renders := space.Of[Job](r.node.Space("renders"))
	must(t, space.After(renders, time.Hour).Write(ctx, Job{base}))
	must(t, renders.Write(ctx, Job{base}))
	claim, err := renders.Claim(ctx, tuple.Template{}, space.Attempts(1))
	must(t, err)
	_, err = claim.FailWith(ctx, errors.New("out of ink"))
	must(t, err)
	scope, err := r.node.Register(ctx, lookup.Item{Types: []string{"scope"}}, lookup.RandomID())
	must(t, err)
	reservation, err := reserve.Acquire(ctx, r.node, reserve.Request{Devices: []lookup.Template{lookup.ByID(scope.ID())}, As: "calibration"})
	must(t, err)
	_, err = reservation.Book(ctx, time.Hour)
	must(t, err)
}

// checkVersion2 counts the delayed tuples, the failures and the bookings that version 2 adds.
func (r *rig) checkVersion2(each int) {
	t, ctx, renders := r.t, r.t.Context(), r.node.Space("renders")
	var delayed, failed, booked int
	for entry, err := range space.Delayed(ctx, renders) {
		if must(t, err); !entry.Due.IsZero() {
			delayed++
		}
	}
	for entry, err := range space.Failures(ctx, renders) {
		if must(t, err); entry.Failure.Error == "out of ink" {
			failed++
		}
	}
	holders, err := reserve.Holders(ctx, r.node)
	must(t, err)
	for _, holder := range holders {
		if holder.State == "booked" && holder.Name == "calibration" {
			booked++
		}
	}
	if delayed != each || failed != each || booked != each {
		t.Errorf("%d delayed, %d failed and %d booked, want %d of each", delayed, failed, booked, each)
	}
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("run with -write-fixture when the format changes")
	}
	run(t, func(t *testing.T, r *rig) {
		r.serve("a")
		r.fillFixture(0)
		backup := r.backup()
		must(t, r.restore(backup, true)) // so that the snapshot holds something, as well as the log
		time.Sleep(10 * time.Second)
		r.fillFixture(10)
		r.kill("a")
		dir := filepath.Join("testdata", fmt.Sprint("format-", raftlog.Format))
		must(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(r.storeDir("a"))))
		must(t, os.WriteFile(filepath.Join(dir, "backup"), backup, 0o644))
	})
}

func TestEveryStoredFormatOpens(t *testing.T) {
	for format := uint32(1); format <= raftlog.Format; format++ {
		dir := filepath.Join("testdata", fmt.Sprint("format-", format))
		t.Run(fmt.Sprint("directory ", format), func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				must(t, os.CopyFS(r.storeDir("a"), os.DirFS(filepath.Join(dir, "store"))))
				r.serve("a")
				if _, err := r.node.Store().TryLock(t.Context(), "door10"); !errors.Is(err, space.ErrLocked) {
					t.Errorf("the lock that was held gave %v", err)
				}
				r.checkFixture(1, 2, 3, 4, 11, 12, 13, 14)
				if format >= 2 {
					r.checkVersion2(2)
				}
			})
		})
		t.Run(fmt.Sprint("backup ", format), func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				backup, err := os.ReadFile(filepath.Join(dir, "backup"))
				must(t, err)
				r.serve("a")
				must(t, r.restore(backup, false))
				r.checkFixture(1, 2, 3, 4)
				if format >= 2 {
					r.checkVersion2(1)
				}
			})
		})
	}
}

func (r *rig) checkFixture(jobs ...int) {
	time.Sleep(2 * time.Minute) // for the short leases to end
	r.wantJobs(jobs...)
	_, err := r.node.Mailbox("box0").TryReceive(r.t.Context())
	must(r.t, err)
	last, _, err := space.NewRegister[int64](r.node.Space("jobs"), "token").Get(r.t.Context())
	if next := r.token(); err != nil || last == 0 || next <= uint64(last) {
		r.t.Errorf("token %d followed %d, %v", next, last, err)
	}
}
