package space_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func TestClaimRenewsItselfAndAckWritesResults(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, plain := t.Context(), s.Node("a").Space("render")
		jobs := space.Of[Job](plain)
		waiting := blocked(t, func() (*space.Claim[Job], error) { return jobs.Claim(ctx, anything, space.Lease(time.Second)) })
		time.Sleep(time.Minute)
		must(t, jobs.Write(ctx, Job{1}))
		claim := (<-waiting).get(t)
		last := blocked(t, func() (*space.Claim[Job], error) { return jobs.ClaimIfExists(ctx, anything) })
		time.Sleep(time.Minute)
		must(t, claim.Err())

		wantError(t, claim.Ack(ctx, 42), tuple.ErrInvalid)
		must(t, claim.Ack(ctx, Result{claim.Value.Frame}))
		wantError(t, claim.Ack(ctx, Result{2}), leasing.ErrUnknownLease)
		wantError(t, (<-last).err, space.ErrNoMatch)
		want(t, of(plain.Count(ctx)), 1)
		want(t, of(space.Of[Result](plain).Take(ctx, anything)), Result{1})
	})
}

func TestTupleReturnsWhenItsWorkerDies(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, worker, jobs := t.Context(), s.Node("worker"), jobsOn(s, "b")
		must(t, jobs.Write(ctx, Job{1}))
		of(worker.Space("render").Claim(ctx, anything, space.Lease(3*time.Second))).get(t)
		start := time.Now()
		s.Kill("worker", worker)
		claim := of(jobs.Claim(ctx, anything)).get(t)
		if waited := time.Since(start); claim.Attempt != 2 || waited < 3*time.Second || waited > 3100*time.Millisecond {
			t.Errorf("attempt %d came after %v", claim.Attempt, waited)
		}
	})
}

func TestLateAckIsRefused(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, slow, other := t.Context(), jobsOn(s, "slow"), s.Node("b").Space("render")
		must(t, slow.Write(ctx, Job{1}))
		first := of(slow.Claim(ctx, anything, space.Lease(time.Second))).get(t)
		s.Host("slow").Pause()
		second := of(other.Claim(ctx, anything)).get(t)
		synctest.Wait() // With no latency, the lease ends on both sides at the same instant.
		wantError(t, first.Err(), leasing.ErrExpired)
		s.Host("slow").Resume()
		wantError(t, first.Ack(ctx, Result{1}), leasing.ErrUnknownLease)
		must(t, second.Ack(ctx, Result{1}))
		want(t, of(other.Count(ctx)), 1)
	})
}

func TestTupleThatKeepsFailingIsMovedAside(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node := t.Context(), s.Node("a")
		jobs := space.Of[Job](node.Space("render"))
		must(t, jobs.Write(ctx, Job{1}, Job{2}))
		must(t, of(jobs.TryClaim(ctx, anything, space.Attempts(1))).get(t).Release(ctx))
		for attempt := 1; attempt <= space.DefaultAttempts; attempt++ {
			claim := of(jobs.TryClaim(ctx, anything)).get(t)
			if claim.Value.Frame != 1 || claim.Attempt != attempt {
				t.Fatalf("claimed %+v at attempt %d", claim, attempt)
			}
			must(t, claim.Fail(ctx))
		}
		wantFrames(t, jobs, 2)
		wantFrames(t, space.Of[Job](node.Space("render.failed")), 1)
	})
}

func TestClaimTravelsAsText(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node, jobs := t.Context(), s.Node("a"), jobsOn(s, "b")
		must(t, jobs.Write(ctx, Job{1}))
		claim := of(node.Space("render").Claim(ctx, anything, space.Lease(time.Second))).get(t)
		claim.Detach()
		node.Close()

		resumed := of(jobs.ResumeClaim(claim.Token())).get(t)
		want(t, of(resumed.Renew(ctx, time.Hour)), time.Hour)
		time.Sleep(time.Minute)
		must(t, resumed.Ack(ctx, Job{2}))
		wantFrames(t, jobs, 2)
		for _, token := range []string{"", "x", claim.Token() + ".1", "00000000-0000-0000-0000-000000000000"} {
			wantError(t, of(jobs.ResumeClaim(token)).err, tuple.ErrInvalid)
		}
	})
}
