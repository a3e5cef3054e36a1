package space_test

import (
	"context"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// isolated runs a test with the space in the manager's store, and then in another.
func isolated(t *testing.T, test func(t *testing.T, jobs *space.Typed[Job], begin func() *txn.Txn)) {
	for _, store := range []string{"default", "east"} {
		t.Run(store, func(t *testing.T) {
			withStore(t, func(t *testing.T, s *site.Site) {
				s.Server("east", named("east"))
				node := s.Node("a")
				test(t, space.Of[Job](node.Store(store).Space("render")), func() *txn.Txn {
					return of(node.Transactions().Begin(t.Context())).get(t)
				})
			})
		})
	}
}

func finish(t *testing.T, tx *txn.Txn, end func(*txn.Txn, context.Context) error) {
	t.Helper()
	must(t, end(tx, t.Context()))
	of(tx.Wait(t.Context())).get(t)
}

func TestWriteInTransactionIsHiddenUntilCommit(t *testing.T) {
	isolated(t, func(t *testing.T, jobs *space.Typed[Job], begin func() *txn.Txn) {
		ctx, kept, dropped := t.Context(), begin(), begin()
		must(t, jobs.In(kept).Write(ctx, Job{1}, Job{2}))
		must(t, jobs.In(dropped).Write(ctx, Job{3}))
		want(t, of(jobs.In(kept).Take(ctx, tuple.Where("frame=2"))), Job{2})
		wantFrames(t, jobs.In(kept), 1)
		wantFrames(t, jobs)
		wantError(t, of(jobs.ReadIfExists(ctx, tuple.Where("frame=2"))).err, space.ErrNoMatch)

		appears := blocked(t, func() (Job, error) { return jobs.ReadIfExists(ctx, tuple.Where("frame=1")) })
		never := blocked(t, func() (Job, error) { return jobs.TakeIfExists(ctx, tuple.Where("frame=3")) })
		finish(t, kept, (*txn.Txn).Commit)
		finish(t, dropped, (*txn.Txn).Abort)
		want(t, <-appears, Job{1})
		wantError(t, (<-never).err, space.ErrNoMatch)
		wantFrames(t, jobs, 1)
		wantError(t, jobs.In(kept).Write(ctx, Job{4}), txn.ErrNotActive)
	})
}

func TestReadLocksAreShared(t *testing.T) {
	isolated(t, func(t *testing.T, jobs *space.Typed[Job], begin func() *txn.Txn) {
		ctx, first, second := t.Context(), begin(), begin()
		must(t, jobs.Write(ctx, Job{1}))
		want(t, of(jobs.In(first).Read(ctx, anything)), Job{1})
		wantFrames(t, jobs.In(second), 1)
		want(t, of(jobs.TryRead(ctx, anything)), Job{1})
		outside := blocked(t, func() (Job, error) { return jobs.TakeIfExists(ctx, anything) })
		inside := blocked(t, func() (Job, error) { return jobs.In(first).Take(ctx, anything) })
		finish(t, second, (*txn.Txn).Commit)
		want(t, <-inside, Job{1})
		stillBlocked(t, outside)
		finish(t, first, (*txn.Txn).Commit)
		wantError(t, (<-outside).err, space.ErrNoMatch)
	})
}

func TestAbortRestoresTakesButNotExpiredTuples(t *testing.T) {
	isolated(t, func(t *testing.T, jobs *space.Typed[Job], begin func() *txn.Txn) {
		ctx, tx := t.Context(), begin()
		must(t, jobs.Write(ctx, Job{1}))
		of(jobs.WriteLeased(ctx, 5*time.Second, Job{2})).get(t)
		of(jobs.In(tx).TakeBatch(ctx, 2, anything)).get(t)
		waiting := blocked(t, func() (Job, error) { return jobs.In(tx).Take(ctx, tuple.Where("frame=9")) })
		must(t, jobs.Write(ctx, Job{3}))
		time.Sleep(time.Minute)
		wantFrames(t, jobs, 3)
		finish(t, tx, (*txn.Txn).Abort)
		wantError(t, (<-waiting).err, txn.ErrNotActive)
		wantFrames(t, jobs, 1, 3)
	})
}

func TestTakeThatTimedOutIsNoPartOfTheCommit(t *testing.T) {
	isolated(t, func(t *testing.T, jobs *space.Typed[Job], begin func() *txn.Txn) {
		ctx, tx := t.Context(), begin()
		wantError(t, of(jobs.In(tx).Take(within(t, time.Second), anything)).err, space.ErrNoMatch)
		must(t, jobs.Write(ctx, Job{1}))
		finish(t, tx, (*txn.Txn).Commit)
		wantFrames(t, jobs, 1)
	})
}

// helped runs a test in which a second process works under a transaction, and can
// be cut off from the store that holds the jobs.
func helped(t *testing.T, test func(t *testing.T, s *site.Site, tx *txn.Txn, jobs, helpers *space.Typed[Job], cutOff func())) {
	for store, host := range map[string]string{"default": "hub", "east": "east"} {
		t.Run(store, func(t *testing.T) {
			withStore(t, func(t *testing.T, s *site.Site) {
				s.Server("east", named("east"))
				owner, helper := s.Node("owner"), s.Node("helper")
				jobs := space.Of[Job](owner.Store(store).Space("render"))
				must(t, jobs.Write(t.Context()))
				tx := of(owner.Transactions().Begin(t.Context())).get(t)
				helpers := space.Of[Job](helper.Store(store).Space("render")).In(helper.Transactions().Resume(tx.Ref()))
				test(t, s, tx, jobs, helpers, func() { s.Block(s.Host("helper"), s.Host(host)) })
			})
		})
	}
}

func TestCommitWaitsToHearWhetherAnotherProcessGotWhatItTook(t *testing.T) {
	for name, end := range map[string]struct {
		outage time.Duration
		err    error
	}{"short outage": {time.Second, nil}, "long outage": {time.Minute, txn.ErrCannotCommit}} {
		t.Run(name, func(t *testing.T) {
			helped(t, func(t *testing.T, s *site.Site, tx *txn.Txn, jobs, helpers *space.Typed[Job], cutOff func()) {
				ctx := t.Context()
				taken := blocked(t, func() (Job, error) { return helpers.Take(within(t, time.Second), anything) })
				cutOff()
				wantError(t, (<-taken).err, context.DeadlineExceeded)
				must(t, jobs.Write(ctx, Job{1})) // The store hands it to the take that was given up.

				committed := make(chan error, 1)
				go func() { committed <- tx.Commit(ctx) }()
				time.Sleep(end.outage)
				s.Heal()
				wantError(t, <-committed, end.err)
				want(t, of(jobs.Take(within(t, time.Minute), anything)), Job{1})
			})
		})
	}
}

func TestCommitRemovesWhatAnotherProcessJustTook(t *testing.T) {
	helped(t, func(t *testing.T, _ *site.Site, tx *txn.Txn, jobs, helpers *space.Typed[Job], _ func()) {
		must(t, jobs.Write(t.Context(), Job{1}, Job{2}))
		want(t, of(helpers.Take(t.Context(), anything)), Job{1})
		finish(t, tx, (*txn.Txn).Commit)
		time.Sleep(time.Minute)
		wantFrames(t, jobs, 2)
	})
}
