package space_test

import (
	"errors"
	"testing"
	"time"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func TestWatchesDelaysAndSubjectsOutlastTheLeader(t *testing.T) {
	onSite(t, func(t *testing.T, s *site.Site) {
		ctx, leader, node := t.Context(), s.Server("one", site.OnDisk), s.Node("a")
		render, box := node.Space("render"), node.Mailbox("door")
		jobs := space.Of[Job](render)
		must(t, jobs.Write(ctx, Job{1}))
		for _, host := range []string{"two", "three"} {
			s.Server(host, site.OnDisk, func(c *server.Config) { c.Store.Join = true })
		}
		expect := watchValues(t, s.Node("b").Space("render"))
		expect("")
		must(t, box.Create(ctx))
		of(box.Subscribe(ctx, "all", mailbox.Subject("alarm"))).get(t)
		of(of(jobs.Claim(ctx, anything)).get(t).FailWith(ctx, errors.New("no licence"), space.Backoff(time.Minute))).get(t)
		failed := time.Now()
		setValue(t, render, "n", 1)
		s.Kill("one", leader)
		setValue(t, render, "n", 2)
		expect("n=1", "n=2")

		want(t, of(entries(t, 1, space.Delayed(ctx, jobs))[0].Failure.Error, nil), "no licence")
		want(t, of(of(jobs.ClaimIfExists(ctx, anything)).get(t).Attempt, nil), 2)
		if waited := time.Since(failed); waited < time.Minute-time.Second/10 || waited > time.Minute+10*time.Second {
			t.Errorf("the tuple came back after %v", waited)
		}
		must(t, node.Bus().Publish(ctx, "alarm", nil))
		next := func() tuple.Tuple { return of(box.Receive(within(t, time.Minute))).get(t).Tuple }
		message := next()
		want(t, of(message.Type(), nil), "Gap")
		for message.Is("Gap") { // The bus may report the loss of that server too.
			t.Log(message)
			message = next()
		}
		want(t, of(message.Type(), nil), "BusMessage")
	})
}
