package space_test

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func entries(t *testing.T, count int, listing iter.Seq2[space.Entry, error]) (all []space.Entry) {
	t.Helper()
	for entry, err := range listing {
		must(t, err)
		all = append(all, entry)
	}
	if len(all) != count {
		t.Fatalf("got %d entries, want %d: %.300v", len(all), count, all)
	}
	return all
}

func wantAbout(t *testing.T, got, wanted time.Time) {
	t.Helper()
	if got.Sub(wanted).Abs() > 100*time.Millisecond {
		t.Fatalf("got the time %v, want %v", got, wanted)
	}
}

func TestFailuresBackOffAndKeepTheirCause(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs, start := t.Context(), jobsOn(s, "a"), time.Now()
		must(t, jobs.Write(ctx, Job{1}))
		for _, seconds := range []int{1, 2, 4, 8, 0} {
			claim := of(jobs.ClaimIfExists(ctx, anything, space.As("ann"))).get(t)
			claimed := entries(t, 1, space.Claims(ctx, jobs))[0]
			if wantAbout(t, claimed.Since, time.Now()); claimed.Worker != "ann" || claimed.Attempt != claim.Attempt {
				t.Fatalf("attempt %d is listed as %+v", claim.Attempt, claimed)
			}
			want(t, of(claim.FailWith(ctx, errors.New("start "+strings.Repeat("é", 5000)+" end"))), time.Duration(seconds)*time.Second)
			wantError(t, of(jobs.TryClaim(ctx, anything)).err, space.ErrNoMatch)
		}
		wantError(t, of(jobs.ClaimIfExists(ctx, anything)).err, space.ErrNoMatch)
		failed := entries(t, 1, space.Failures(ctx, jobs))[0]
		wantAbout(t, failed.Failure.Time, start.Add(15*time.Second))
		if f := failed.Failure; f.Attempts != 5 || f.Worker != "ann" || len(f.Error) > 2048 || !strings.HasPrefix(f.Error, "start é") || !strings.HasSuffix(f.Error, "é end") {
			t.Errorf("the failure is %+v", f)
		}
		want(t, of(failed.Tuple, nil), tuple.Must("Job", tuple.Fields{"frame": 1}))
		if infos := of(s.Node("b").Store().Spaces(ctx)).get(t); len(infos) != 1 || infos[0].Bytes < 2048 {
			t.Errorf("the cause is not counted in %+v", infos)
		}
	})
}

func TestDelaysAndCausesOutlastWorkerAndServer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hub, worker := s.Server("hub", site.OnDisk), s.Node("worker")
		ctx, jobs, start := t.Context(), jobsOn(s, "a"), time.Now()
		written := of(jobs.Notify(ctx)).get(t)
		must(t, jobs.Write(ctx, Job{1}))
		of(space.After(jobs, 4*time.Minute).WriteLeased(ctx, time.Minute, Job{2})).get(t)
		claim := of(worker.Space("render").Claim(ctx, anything, space.Backoff(2*time.Minute))).get(t)
		want(t, of(claim.FailWith(ctx, errors.New("no licence"))), 2*time.Minute)
		s.Kill("worker", worker)
		s.Kill("hub", hub)
		time.Sleep(90 * time.Second)
		s.Server("hub", site.OnDisk)

		want(t, of(jobs.Count(ctx)), 0)
		if first := entries(t, 2, space.Delayed(ctx, jobs))[0]; first.Failure.Error != "no licence" || first.Due.Sub(start).Round(time.Minute) != 2*time.Minute {
			t.Errorf("the first is %+v", first)
		}
		for frame := 1; frame <= 2; frame++ {
			want(t, of(jobs.TakeIfExists(ctx, anything)), Job{frame})
			if late := time.Since(start) - time.Duration(frame)*2*time.Minute; late < 0 || late > 2*time.Second {
				t.Errorf("job %d came %v late", frame, late)
			}
		}
		var frames []int
		for event := range written.Events(within(t, time.Second)) {
			frames = append(frames, event.Value.Frame)
		}
		if !slices.Equal(frames, []int{1, 2, 0}) { // The last is the deadline.
			t.Errorf("the writes were announced as %v", frames)
		}
	})
}

func TestATupleThatFellDueWhileTheStoreWasDownComesOutUnasked(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		hub, writer := s.Server("hub", site.OnDisk), s.Node("writer")
		must(t, space.After(space.Of[Job](writer.Space("render")), time.Hour).Write(t.Context(), Job{1}))
		must(t, writer.Close())
		s.Kill("hub", hub)
		time.Sleep(2 * time.Hour)
		s.Server("hub", site.OnDisk)
		time.Sleep(5 * time.Second)
		want(t, of(jobsOn(s, "a").Count(t.Context())), 1)
	})
}

func TestADeadWorkerAndAMisfitHaveCausesToo(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, worker, plain := t.Context(), s.Node("worker"), s.Node("a").Space("render")
		jobs, misfit := space.Of[Job](plain), tuple.Must("Job", tuple.Fields{"frame": "one"})
		must(t, plain.Write(ctx, misfit, misfit, misfit))
		wantError(t, of(jobs.Take(ctx, anything)).err, tuple.ErrInvalid)
		wantError(t, of(jobs.Claim(ctx, anything, space.Attempts(1))).err, tuple.ErrInvalid)
		of(worker.Space("render").Claim(ctx, anything, space.Attempts(1))).get(t)
		s.Kill("worker", worker)
		time.Sleep(time.Minute)
		for i, entry := range entries(t, 3, space.Failures(ctx, plain)) {
			cause, host := []string{"frame", "frame", "died"}[i], []string{"@a", "@a", "@worker"}[i]
			if f := entry.Failure; !strings.Contains(strings.ToLower(f.Error), cause) || !strings.HasSuffix(f.Worker, host) || f.Attempts != 1 || f.Time.IsZero() {
				t.Errorf("failure %d is %+v", i, f)
			}
		}
	})
}

func TestRetryMovesEveryMatchAtOnce(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		const many = 5000 // more than one operation moves, and than one step commits
		ctx, node := t.Context(), s.Node("a")
		jobs, failed := space.Of[Job](node.Space("render")), space.Of[Job](node.Space("render.failed"))
		all := make([]Job, many)
		for i := range all {
			all[i].Frame = i
		}
		must(t, failed.Write(ctx, all...))
		entries(t, many, space.Failures(ctx, jobs))
		counted := blocked(t, func() (int, error) {
			if _, err := jobs.Read(ctx, anything); err != nil {
				return 0, err
			}
			return jobs.Count(ctx)
		})
		want(t, of(space.Retry(ctx, jobs, tuple.Where("frame>=2"))), many-2)
		want(t, <-counted, many-2)
		wantFrames(t, failed, 0, 1)
		want(t, of(jobs.Take(ctx, anything)), Job{2})
		want(t, of(space.Retry(ctx, jobs, tuple.Where("frame>=2"))), 0)
	})
}

func TestAFullStoreTakesFailuresAndRetriesThem(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		s.Server("hub", func(c *server.Config) { c.Store.MaxBytes = 1000 })
		ctx, jobs := t.Context(), jobsOn(s, "a")
		must(t, jobs.Write(ctx, make([]Job, 6)...))
		for range 6 {
			of(of(jobs.Claim(ctx, anything, space.Attempts(1))).get(t).FailWith(ctx, errors.New(strings.Repeat("x", 2000)))).get(t)
		}
		if cause := entries(t, 6, space.Failures(ctx, jobs))[5].Failure.Error; !strings.Contains(cause, "too full") {
			t.Errorf("a full store kept %.40q", cause)
		}
		wantError(t, jobs.Write(ctx, Job{}), tuple.ErrLimit)
		want(t, of(space.Retry(ctx, jobs)), 6)
		want(t, of(jobs.Count(ctx)), 6)
		entries(t, 0, space.Failures(ctx, jobs))
	})
}
