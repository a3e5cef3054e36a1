package space_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
)

func TestTakerThatDiesWhileBlockedTakesNothing(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "writer")
		killed, crashed := s.Node("killed"), s.Node("crashed")
		blocked(t, func() (Job, error) { return space.Of[Job](killed.Space("render")).Take(ctx, anything) })
		s.Kill("killed", killed)
		must(t, jobs.Write(ctx, Job{1}))
		want(t, of(jobs.TryTake(ctx, anything)), Job{1})

		// Without a reset the store cannot know, so the tuple returns with the session's end.
		blocked(t, func() (Job, error) { return space.Of[Job](crashed.Space("render")).Take(ctx, anything) })
		s.Host("crashed").Crash()
		must(t, jobs.Write(ctx, Job{2}))
		want(t, of(jobs.Take(within(t, 11*time.Second), anything)), Job{2})
	})
}

// loseReply runs a call whose request arrives, and whose reply is lost with its connection.
func loseReply[T any](t *testing.T, s *site.Site, host string, arrived func(), call func() (T, error)) outcome[T] {
	t.Helper()
	s.Block(s.Host("hub"), s.Host(host))
	done := blocked(t, call)
	arrived()
	s.Cut(s.Host("hub"), s.Host(host))
	s.Heal()
	return <-done
}

func TestLostReplyNeitherWritesTwiceNorLosesATake(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, node, witness := t.Context(), s.Node("a"), jobsOn(s, "b")
		jobs := space.Of[Job](node.Space("render"))
		must(t, jobs.Write(ctx, Job{1}))
		loseReply(t, s, "a", func() { wantFrames(t, witness, 1, 2) }, func() (any, error) { return nil, jobs.Write(ctx, Job{2}) }).get(t)
		wantFrames(t, witness, 1, 2)
		want(t, loseReply(t, s, "a", func() { wantFrames(t, witness, 2) }, func() (Job, error) { return jobs.TryTake(ctx, anything) }), Job{1})
		flag := space.NewFlag(node.Space("render"), "f")
		want(t, loseReply(t, s, "a", func() {}, func() (bool, error) { return flag.TestAndSet(ctx) }), false)

		late := func() { must(t, witness.Write(ctx, Job{3})) }
		want(t, of(jobs.Take(ctx, anything)), Job{2})
		want(t, loseReply(t, s, "a", late, func() (Job, error) { return jobs.Take(ctx, anything) }), Job{3})
		time.Sleep(time.Minute)
		wantFrames(t, witness)
	})
}

func TestTakeThatIsGivenUpGoesBackInPlace(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		must(t, jobs.Write(ctx, Job{1}, Job{2}))
		s.Block(s.Host("hub"), s.Host("a"))
		wantError(t, of(jobs.Take(within(t, time.Second), anything)).err, context.DeadlineExceeded)
		s.Heal()
		want(t, of(jobs.Take(ctx, anything)), Job{1})
	})
}

func TestWriteInDoubtSaysSo(t *testing.T) {
	withStore(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		must(t, jobs.Write(ctx, Job{1}))
		s.Block(s.Host("hub"), s.Host("a"))
		err := jobs.Write(ctx, Job{2})
		if wantError(t, err, remote.ErrOutcomeUnknown); errors.Is(err, remote.ErrUnreachable) {
			t.Errorf("%v also says that the write did not run", err)
		}
		time.Sleep(time.Minute)
		s.Heal()
		must(t, jobs.Write(ctx, Job{3}))
		wantFrames(t, jobs, 1, 2, 3)
	})
}

func TestNoStoreIsNeverNoMatch(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, jobs := t.Context(), jobsOn(s, "a")
		check := func(text string) {
			t.Helper()
			for _, err := range []error{
				jobs.Write(ctx, Job{1}), of(jobs.TryRead(ctx, anything)).err, of(jobs.TryTake(ctx, anything)).err,
				of(jobs.Read(within(t, 5*time.Second), anything)).err, of(jobs.Take(within(t, 5*time.Second), anything)).err,
			} {
				if wantError(t, err, space.ErrNoStore, remote.ErrUnreachable); errors.Is(err, space.ErrNoMatch) || !strings.Contains(err.Error(), text) {
					t.Errorf("got %q, want %q", err, text)
				}
			}
		}
		check("registrar")
		s.Server("east", named("east"))
		time.Sleep(time.Second)
		check(`there is "east"`)

		taken := blocked(t, func() (Job, error) { return jobs.Take(ctx, anything) })
		time.Sleep(time.Minute)
		s.Server("hub")
		must(t, jobsOn(s, "b").Write(ctx, Job{2}))
		want(t, <-taken, Job{2})
	})
}

func TestEverythingRidesOutARestart(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, hub, jobs := t.Context(), s.Server("hub", site.OnDisk), jobsOn(s, "a")
		must(t, jobs.Write(ctx, Job{1}))
		claim := of(jobs.Claim(ctx, anything)).get(t)
		sub := of(jobs.Notify(ctx)).get(t)
		defer sub.Close()
		taken := blocked(t, func() (Job, error) { return jobs.Take(ctx, anything) })

		s.Kill("hub", hub)
		acked := blocked(t, func() (any, error) { return nil, claim.Ack(ctx, Job{2}) })
		s.Server("hub", site.OnDisk)
		(<-acked).get(t)
		want(t, <-taken, Job{2})
		wantEvents(t, sub, 2)
	})
}

func TestTwoStoresOfOneNameAreNotGuessedBetween(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx := t.Context()
		s.Host("hub")
		s.Host("a")
		s.Partition(s.Host("laptop"), s.Host("home"))
		quiet := func(c *server.Config) { c.Logger = discard }
		s.Server("hub", quiet)
		s.Server("laptop", quiet)
		jobs := jobsOn(s, "a")
		must(t, jobs.Write(ctx, Job{1}))
		must(t, jobsOn(s, "home").Write(ctx, Job{2}))
		s.Heal()
		time.Sleep(time.Minute)

		newcomer := s.Node("new")
		_, err := newcomer.Space("render").Take(ctx, anything)
		wantError(t, err, space.ErrTwoStores)
		s.Host("a").CutConnections()
		wantFrames(t, jobs, 1)
		for _, item := range of(newcomer.Lookup(ctx, lookup.Type(memberitem.Type))).get(t) {
			member, _ := memberitem.Parse(item.Attributes)
			if !strings.Contains(err.Error(), member.Store.String()) {
				t.Errorf("%q does not name the store %s", err, member.Store)
			}
			want(t, of(s.Node("new", djinn.Store(member.Store.String())).Space("render").Count(ctx)), 1)
		}
	})
}

var discard = slog.New(slog.DiscardHandler)
