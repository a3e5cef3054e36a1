package space_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func TestWriteReadTake(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		must(t, jobs.Write(ctx, Job{7}, Job{7}, Job{3}))
		want(t, of(jobs.Count(ctx)), 3)
		want(t, of(jobs.Count(ctx, tuple.Where("frame=7"), tuple.Where("frame>5"))), 2)
		want(t, of(jobs.Read(ctx, tuple.Where("frame<5"))), Job{3})
		want(t, of(jobs.Take(ctx, anything)), Job{7})
		want(t, of(jobs.TakeIfExists(ctx, tuple.Like(Job{7}))), Job{7})
		wantError(t, of(jobs.TryTake(ctx, tuple.Where("frame=7"))).err, space.ErrNoMatch)
		wantError(t, of(jobs.ReadIfExists(ctx, tuple.Where("frame=7"))).err, space.ErrNoMatch)
		wantError(t, of(jobs.Take(within(t, time.Second), tuple.Where("frame=7"))).err, space.ErrNoMatch, context.DeadlineExceeded)
		wantFrames(t, jobs, 3)
		must(t, jobs.Delete(ctx))
		wantFrames(t, jobs)
	})
}

func TestTypedViewSeesItsTypeAndSubtypes(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, plain := t.Context(), s.Node("a").Space("render")
		sub := tuple.Must("Job/Render", tuple.Fields{"frame": 2, "scene": "x"})
		must(t, plain.Write(ctx, tuple.Must("Other", tuple.Fields{"frame": 1}), sub, tuple.Must("Job", tuple.Fields{"frame": "seven"})))
		jobs := space.Of[Job](plain)
		want(t, of(plain.Read(ctx, tuple.Type("Job"))), sub)
		want(t, of(jobs.Take(ctx, anything)), Job{2})
		wantError(t, of(jobs.TryRead(ctx, tuple.Where("frmae=1"))).err, tuple.ErrInvalid)
		if _, err := jobs.Take(ctx, anything); err == nil || !strings.Contains(err.Error(), `"seven"`) {
			t.Errorf("a tuple that does not fit gave %v, which should show it", err)
		}
		want(t, of(plain.Count(ctx)), 1)
	})
}

func TestTakenTupleThatDoesNotFitIsKept(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node := t.Context(), s.Node("a")
		plain, failed := node.Space("render"), node.Space("render.failed")
		job := func(frame any) tuple.Tuple { return tuple.Must("Job", tuple.Fields{"frame": frame}) }
		must(t, plain.Write(ctx, job("one"), job(2), job("three")))
		jobs := space.Of[Job](plain)
		if _, err := jobs.Take(ctx, anything); err == nil || !strings.Contains(err.Error(), "moved to render.failed") {
			t.Errorf("Take gave the error %v", err)
		}
		if got, err := jobs.TakeBatch(ctx, 5, anything); err == nil || len(got) != 1 || got[0] != (Job{2}) {
			t.Errorf("TakeBatch gave %v, %v", got, err)
		}
		want(t, of(plain.Count(ctx)), 0)
		want(t, of(failed.TryTake(ctx, anything)), job("one"))
		want(t, of(failed.TryTake(ctx, anything)), job("three"))
	})
}

func TestBadInputIsRefusedWhole(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node := t.Context(), s.Node("a")
		good := tuple.Must("T", nil)
		big := tuple.Must("T", tuple.Fields{"data": make([]byte, 900<<10)})
		for _, name := range []string{"", "a:b", "a\n", "\xff"} {
			wantError(t, node.Space(name).Write(ctx, good), tuple.ErrInvalid)
		}
		wantError(t, node.Space(strings.Repeat("n", 256)).Write(ctx, good), tuple.ErrLimit)
		sp := node.Space("s")
		wantError(t, sp.Write(ctx, good, tuple.Tuple{}), tuple.ErrInvalid)
		wantError(t, sp.Write(ctx, big, big, big, big), tuple.ErrLimit)
		wantError(t, of(sp.WriteLeased(ctx, -time.Second, good)).err, tuple.ErrInvalid)
		wantError(t, of(sp.TakeBatch(ctx, 1)).err, tuple.ErrInvalid)
		wantError(t, of(sp.TakeBatch(ctx, 0, anything)).err, tuple.ErrInvalid)
		wantError(t, of(sp.Claim(ctx, anything, space.Lease(time.Millisecond))).err, tuple.ErrInvalid)
		if spaces := of(node.Store().Spaces(ctx)).get(t); len(spaces) != 0 {
			t.Errorf("refused writes left %v", spaces)
		}
	})
}

func TestDeepestAndLargestTuplesComeBack(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, sp := t.Context(), s.Node("a").Space("s")
		var deep any = 1
		for range tuple.MaxDepth - 1 {
			deep = []any{deep}
		}
		for _, in := range []tuple.Tuple{
			tuple.Must("T", tuple.Fields{"v": deep}),
			tuple.Must("T", tuple.Fields{"v": make([]byte, tuple.MaxSize-16)}),
		} {
			taken := blocked(t, func() (tuple.Tuple, error) { return sp.Take(ctx, anything) })
			must(t, sp.Write(ctx, in, in))
			if (<-taken).get(t) != in || of(sp.Take(ctx, anything)).get(t) != in {
				t.Error("the tuple changed")
			}
		}
	})
}

func TestBlockedTakersAreServedInOrderAndHoldUpNobody(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		var takers []<-chan outcome[Job]
		for _, template := range []tuple.Template{tuple.Where("frame>0"), tuple.Where("frame=2"), anything} {
			takers = append(takers, blocked(t, func() (Job, error) { return jobs.Take(ctx, template) }))
		}
		reader := blocked(t, func() (Job, error) { return jobs.Read(ctx, tuple.Where("frame=3")) })
		must(t, jobs.Write(ctx, Job{1}, Job{2}, Job{3}, Job{4}))
		for i, taker := range takers {
			want(t, <-taker, Job{i + 1})
		}
		want(t, <-reader, Job{3})
		wantFrames(t, jobs, 4)
	})
}

func TestTakeBatchReturnsAsSoonAsAnyMatches(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		batch := blocked(t, func() ([]Job, error) { return jobs.TakeBatch(ctx, 3, tuple.Where("frame>3"), tuple.Where("frame!=2")) })
		must(t, jobs.Write(ctx, Job{1}, Job{2}, Job{4}, Job{3}, Job{5}))
		if got := (<-batch).get(t); !slices.Equal(got, []Job{{1}, {4}, {3}}) {
			t.Errorf("took %v", got)
		}
		if got := of(jobs.TakeBatch(ctx, 10, anything)).get(t); !slices.Equal(got, []Job{{2}, {5}}) {
			t.Errorf("took %v", got)
		}
	})
}

func TestTupleLeases(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		leases := of(jobs.WriteLeased(ctx, time.Minute, Job{1}, Job{2}, Job{3}, Job{4})).get(t)
		must(t, of(jobs.Leases().Cancel(ctx, leases[0].ID)).get(t)[0])
		must(t, of(jobs.Leases().Renew(ctx, leasing.Lease{ID: leases[2].ID, Term: time.Hour})).get(t)[0].Err)
		want(t, of(jobs.Take(ctx, tuple.Where("frame=4"))), Job{4})
		time.Sleep(time.Minute - time.Millisecond)
		wantFrames(t, jobs, 2, 3)
		time.Sleep(100 * time.Millisecond)
		wantFrames(t, jobs, 3)
		wantError(t, of(jobs.Leases().Renew(ctx, leases[3])).get(t)[0].Err, leasing.ErrUnknownLease)
	})
}

func TestContentsYieldsOnceWhatStays(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		all := make([]Job, 1500)
		for i := range all {
			all[i].Frame = i
		}
		must(t, jobs.Write(ctx, all...))
		var got []Job
		for job, err := range jobs.Contents(ctx) {
			must(t, err)
			if got = append(got, job); job.Frame == 511 {
				must(t, jobs.Write(ctx, Job{9999}))
				of(jobs.TakeBatch(ctx, 600, anything)).get(t)
			}
		}
		if !slices.Equal(got, slices.Concat(all[:512], all[600:])) {
			t.Errorf("got %d tuples, from %v to %v", len(got), got[0], got[len(got)-1])
		}
	})
}

func TestSpacesAreListed(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node := t.Context(), s.Node("a")
		jobs := space.Of[Job](node.Space("render"))
		must(t, jobs.Write(ctx, Job{1}, Job{2}, Job{3}))
		of(jobs.Claim(ctx, anything)).get(t)
		taken := blocked(t, func() (Job, error) { return jobs.Take(ctx, tuple.Where("frame=9")) })
		got := of(node.Store().Spaces(ctx)).get(t)
		if len(got) != 1 || got[0] != (space.Info{Name: "render", Tuples: 2, Claimed: 1, Waiters: 1, Bytes: got[0].Bytes}) {
			t.Errorf("listed %+v", got)
		}
		node.Close()
		wantError(t, (<-taken).err, remote.ErrClosed)
		wantError(t, jobs.Write(ctx, Job{4}), remote.ErrClosed)
		wantFrames(t, jobsOn(s, "b"), 1, 2, 3)
	})
}

func TestRegisters(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, sp := t.Context(), s.Node("a").Space("s")
		counter, flag := space.NewRegister[int](sp, "n"), space.NewFlag(sp, "first")
		winners := make(chan bool, 8)
		for range cap(winners) {
			go func() {
				_, err := counter.Update(ctx, func(n int) int { return n + 1 })
				wasSet, flagErr := flag.TestAndSet(ctx)
				if err != nil || flagErr != nil {
					t.Error(err, flagErr)
				}
				winners <- !wasSet
			}()
		}
		won := 0
		for range cap(winners) {
			if <-winners {
				won++
			}
		}
		n, version, err := counter.Get(ctx)
		if must(t, err); n != 8 || won != 1 {
			t.Errorf("counted to %d, with %d winners", n, won)
		}
		want(t, of(counter.Swap(ctx, 0)), 8)
		want(t, of(counter.CompareAndSet(ctx, version, 5)), false)
		must(t, flag.Reset(ctx))
		want(t, of(flag.TestAndSet(ctx)), false)

		jobs := space.NewRegister[Job](sp, "job")
		want(t, of(jobs.CompareAndSet(ctx, 0, Job{4})), true)
		want(t, of(jobs.Swap(ctx, Job{5})), Job{4})
	})
}
