package space_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// threeRows gives each of three hosts a store, and a view with that store as its first row.
func threeRows(t *testing.T, s *site.Site) (views []*space.Typed[Job]) {
	names := []string{"east", "west", "north"}
	for _, name := range names {
		s.Server(name, named(name))
	}
	time.Sleep(2 * time.Second)
	for i, name := range names {
		node := s.Node(name+"-client", djinn.Store(slices.Concat(names[i:], names[:i])...))
		views = append(views, space.Of[Job](node.Space("render")))
		want(t, of(views[i].Count(t.Context())), 0)
	}
	return views
}

func TestSpreadSpaceGivesEachTupleToOneTaker(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		views := threeRows(t, s)
		const total = 60
		taken := make(chan int, 2*total)
		var takers sync.WaitGroup
		for i := range 6 {
			takers.Go(func() {
				for {
					job, err := views[i%3].Take(within(t, 20*time.Second), anything)
					if err != nil {
						if !errors.Is(err, space.ErrNoMatch) {
							t.Error(err)
						}
						return
					}
					taken <- job.Frame
				}
			})
		}
		for frame := range total {
			must(t, views[frame%3].Write(t.Context(), Job{frame}))
			time.Sleep(time.Duration(frame%2) * 100 * time.Millisecond)
		}
		takers.Wait()
		close(taken)
		seen := map[int]bool{}
		for frame := range taken {
			if seen[frame] {
				t.Errorf("frame %d was taken twice", frame)
			}
			seen[frame] = true
		}
		if len(seen) != total {
			t.Errorf("%d of %d were taken", len(seen), total)
		}
	})
}

func TestSpreadSpaceSearchesEveryRow(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, views := t.Context(), threeRows(t, s)
		sub := of(views[0].Notify(ctx, tuple.Where("frame<3"))).get(t)
		for i, view := range views {
			must(t, view.Write(ctx, Job{i}))
			wantEvents(t, sub, i)
		}
		wantFrames(t, views[1], 1, 2, 0)
		want(t, of(views[0].Count(ctx)), 3)

		claim := of(views[0].Claim(ctx, tuple.Where("frame=2"))).get(t)
		last := blocked(t, func() (Job, error) { return views[1].TakeIfExists(ctx, tuple.Where("frame=2")) })
		must(t, of(views[0].ResumeClaim(claim.Token())).get(t).Ack(ctx, Job{5}))
		wantError(t, (<-last).err, space.ErrNoMatch)
		wantFrames(t, space.Of[Job](s.Node("b").Store("north").Space("render")), 5)
	})
}

func TestFetchMovesATupleToTheAskersRow(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, views := t.Context(), threeRows(t, s)
		fetched := blocked(t, func() (Job, error) { return views[0].Fetch(ctx, anything) })
		of(views[2].WriteLeased(ctx, time.Minute, Job{1})).get(t)
		want(t, <-fetched, Job{1})
		wantFrames(t, space.Of[Job](s.Node("b").Store("east").Space("render")), 1)
		want(t, of(views[2].Count(ctx)), 1)
		time.Sleep(61 * time.Second)
		wantError(t, of(views[2].TryFetch(ctx, anything)).err, space.ErrNoMatch)

		must(t, views[1].Write(ctx, Job{2}))
		want(t, of(views[0].TryFetch(ctx, anything)), Job{2})
		wantFrames(t, space.Of[Job](s.Node("c").Store("east").Space("render")), 2)
	})
}

func TestRowOutOfReachIsReported(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, views := t.Context(), threeRows(t, s)
		must(t, views[2].Write(ctx, Job{1}, Job{2}))
		s.Partition(s.Host("west"))
		want(t, of(views[0].Take(within(t, 2*time.Second), anything)), Job{1})
		want(t, of(views[0].TryTake(ctx, anything)), Job{2})
		for _, err := range []error{
			of(views[0].TryRead(ctx, anything)).err, of(views[0].TryClaim(ctx, anything)).err, of(views[0].Count(ctx)).err,
			of(views[0].Take(within(t, 3*time.Second), anything)).err, of(views[0].ReadIfExists(within(t, time.Minute), anything)).err,
		} {
			if wantError(t, err, space.ErrNoStore); errors.Is(err, space.ErrNoMatch) || !strings.Contains(err.Error(), "west") {
				t.Errorf("got %q", err)
			}
		}
	})
}
