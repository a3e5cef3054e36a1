package space_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

const gap = -1

// wantEvents checks the frames of all the events that arrive within a second.
func wantEvents(t *testing.T, sub *space.Subscription[Job], frames ...int) {
	t.Helper()
	var got []int
	for event, err := range sub.Events(within(t, time.Second)) {
		switch {
		case errors.Is(err, events.ErrMissed):
			got = append(got, gap)
		case err == nil:
			got = append(got, event.Value.Frame)
		default:
			wantError(t, err, context.DeadlineExceeded)
		}
	}
	if !slices.Equal(got, frames) {
		t.Fatalf("got events %v, want %v", got, frames)
	}
}

func TestEachKindOfSubscriptionHearsItsTransitions(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node := t.Context(), s.Node("a")
		jobs := space.Of[Job](node.Space("render"))
		must(t, jobs.Write(ctx, Job{1}, Job{2}, Job{3}))
		overlapping := []tuple.Template{tuple.Where("frame<9"), tuple.Where("frame=4")}
		written := of(jobs.Notify(ctx, overlapping...)).get(t)
		visible := of(jobs.NotifyVisible(ctx, overlapping...)).get(t)
		available := of(jobs.NotifyAvailable(ctx, overlapping...)).get(t)

		must(t, of(jobs.Claim(ctx, anything)).get(t).Fail(ctx))
		undone := of(node.Transactions().Begin(ctx)).get(t)
		want(t, of(jobs.In(undone).Take(ctx, tuple.Where("frame=2"))), Job{2})
		want(t, of(jobs.In(undone).Read(ctx, tuple.Where("frame=3"))), Job{3})
		must(t, jobs.In(undone).Write(ctx, Job{8}))
		must(t, undone.Abort(ctx))

		tx := of(node.Transactions().Begin(ctx)).get(t)
		inside := of(jobs.In(tx).Notify(ctx)).get(t)
		must(t, jobs.In(tx).Write(ctx, Job{5}))
		must(t, jobs.Write(ctx, Job{4}, Job{9}))
		wantEvents(t, inside, 5, 4, 9)
		must(t, tx.Commit(ctx))

		wantEvents(t, written, 4, 5)
		wantEvents(t, visible, 1, 2, 4, 5)
		wantEvents(t, available, 1, 2, 3, 4, 5)
		for _, err := range inside.Events(ctx) {
			wantError(t, err, txn.ErrNotActive)
		}
		must(t, jobs.Write(ctx, Job{6}))
		written.Close()
		for _, err := range written.Events(ctx) {
			wantError(t, err, remote.ErrClosed)
		}
	})
}

func TestSubscriberLosesNothingToAShortOutageAndIsToldOfALongOne(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "writer")
		sub := of(jobsOn(s, "a").Notify(ctx)).get(t)
		for frame, outage := range []time.Duration{2 * time.Second, time.Minute} {
			s.Partition(s.Host("a"))
			s.Host("a").CutConnections()
			must(t, jobs.Write(ctx, Job{frame}))
			time.Sleep(outage)
			s.Heal()
			time.Sleep(30 * time.Second)
		}
		must(t, jobs.Write(ctx, Job{7}))
		wantEvents(t, sub, 0, gap, 7)
	})
}
