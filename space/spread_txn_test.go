package space_test

import (
	"context"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/txn"
)

func withThreeRows(t *testing.T, test func(*testing.T, []*space.Typed[Job], *txn.Txn)) {
	t.Helper()
	onSite(t, func(t *testing.T, s *site.Site) {
		views := threeRows(t, s)
		store := s.Node("b").Store("east", "west", "north")
		views[0] = space.Of[Job](store.Space("render"))
		test(t, views, of(store.Transactions().Begin(t.Context())).get(t))
	})
}

func TestSpreadWaitEndsWithItsTransaction(t *testing.T) {
	withThreeRows(t, func(t *testing.T, views []*space.Typed[Job], tx *txn.Txn) {
		ctx := within(t, time.Minute)
		take := func() (Job, error) { return views[0].In(tx).Take(ctx, anything) }
		served := blocked(t, take)
		must(t, views[2].Write(ctx, Job{1}))
		want(t, <-served, Job{1})
		wantError(t, of(views[0].In(tx).Take(within(t, time.Second), anything)).err, space.ErrNoMatch, context.DeadlineExceeded)

		waiting := blocked(t, take)
		must(t, tx.Abort(ctx))
		wantError(t, (<-waiting).err, txn.ErrNotActive)
		want(t, of(views[0].Take(ctx, anything)), Job{1})
	})
}

func TestSpreadWaitWithNothingToWakeItEndsWithItsTransaction(t *testing.T) {
	withThreeRows(t, func(t *testing.T, views []*space.Typed[Job], tx *txn.Txn) {
		waiting := blocked(t, func() (Job, error) { return views[0].In(tx).Read(within(t, time.Minute), anything) })
		must(t, tx.Abort(t.Context()))
		wantError(t, (<-waiting).err, txn.ErrNotActive)
	})
}

func TestSpreadIfExistsDoesNotWaitForItsOwnTransaction(t *testing.T) {
	withThreeRows(t, func(t *testing.T, views []*space.Typed[Job], tx *txn.Txn) {
		ctx, mine := within(t, time.Minute), views[0].In(tx)
		must(t, views[1].Write(ctx, Job{1}, Job{2}))
		want(t, of(mine.TakeIfExists(ctx, anything)), Job{1})
		claim := of(views[2].Claim(ctx, anything)).get(t)
		wantError(t, of(mine.TakeIfExists(within(t, time.Second), anything)).err, space.ErrNoMatch, context.DeadlineExceeded)
		waiting := blocked(t, func() (Job, error) { return mine.TakeIfExists(ctx, anything) })
		must(t, claim.Release(ctx))
		want(t, <-waiting, Job{2})
		wantError(t, of(mine.TakeIfExists(ctx, anything)).err, space.ErrNoMatch)
		must(t, ctx.Err())
	})
}
