package mailbox_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func (r *rig) subscribe(name string, source mailbox.Source) {
	r.t.Helper()
	s, err := r.box.Subscribe(r.t.Context(), name, source)
	if must(r.t, err); !s.Active {
		r.t.Fatalf("the subscription is %+v", s)
	}
}

func (r *rig) register(host string, item lookup.Item, options ...lookup.RegisterOption) *lookup.Registration {
	r.t.Helper()
	reg, err := r.Node(host).Register(r.t.Context(), item, options...)
	must(r.t, err)
	return reg
}

func (r *rig) doorbell() *events.Source[Note] {
	rings := events.NewSource[Note]("Rings")
	r.t.Cleanup(func() { rings.Close() })
	r.register("bell", lookup.Item{Types: []string{"doorbell"}, Name: "front"}, lookup.Handler(rings.Methods()))
	return rings
}

var rings = mailbox.Events(lookup.Type("doorbell"), "Rings", nil)

func TestSpaceSubscriptionCopiesWritesAndMarksOverflow(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx, notes := t.Context(), r.owner.Space("notes")
		must(t, r.box.Create(ctx, mailbox.Capacity(2)))
		r.subscribe("s", mailbox.Space("notes", tuple.Where("n>0")))
		r.subscribe("s", mailbox.Space("notes", tuple.Where("n>0")))
		must(t, r.owner.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
			must(t, notes.In(tx).Write(ctx, tuple.Of(Note{2})...))
			return notes.Write(ctx, tuple.Of(Note{0}, Note{1})...)
		}))
		r.restart(func() {})
		must(t, notes.Write(ctx, tuple.Of(Note{3}, Note{4})...))
		r.wantMessages("s1", "s2", "gap")
		must(t, notes.Write(ctx, tuple.Of(Note{5})...))
		must(t, r.box.Unsubscribe(ctx, "s"))
		must(t, notes.Write(ctx, tuple.Of(Note{6})...))
		r.wantMessages("s5")
		wantError(t, r.box.Unsubscribe(ctx, "s"), mailbox.ErrNoSubscription)
	}, site.OnDisk)
}

func TestBadSourcesAreRefused(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		for _, source := range []mailbox.Source{
			{}, mailbox.Space("mailbox:door"), mailbox.Space("s", tuple.Where("oops")), mailbox.Lookup(lookup.Where("oops")),
			mailbox.Lookup(lookup.Type("a").Having(tuple.Type("T"))), mailbox.Events(lookup.Type("a"), "", nil),
		} {
			_, err := r.box.Subscribe(t.Context(), "s", source)
			wantError(t, err, tuple.ErrInvalid)
		}
	})
}

func TestLookupSubscriptionDeliversOnlyTheDifferenceAfterARestart(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		lamp := func(name string) *lookup.Registration {
			return r.register(name, lookup.Item{Types: []string{"lamp"}, Name: name})
		}
		lamp("steady")
		r.subscribe("lamps", mailbox.Lookup(lookup.Type("lamp")))
		renamed, gone := lamp("old"), lamp("gone")
		must(t, lamp("brief").Close())
		r.wantMessages("added steady", "added old", "added gone", "added brief", "removed briefcancelled")

		r.restart(func() {
			gone.Close()
			must(t, renamed.Update(t.Context(), func(item *lookup.Item) { item.Name = "new" }))
		})
		time.Sleep(20 * time.Second)
		if first, second := r.receive(r.box), r.receive(r.box); summary(first) != "changed new" {
			t.Errorf("received %s first", summary(first))
		} else if event, _ := second.LookupEvent(); event.Kind != lookup.Removed || event.ID != gone.ID() {
			t.Errorf("received %+v second", event)
		}
		r.wantMessages()
	}, site.OnDisk)
}

func TestServiceEventsArriveOnceThroughRestartsAndAFullMailbox(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		bell := r.doorbell()
		must(t, r.box.Create(t.Context(), mailbox.Capacity(2)))
		r.subscribe("bell", rings)
		must(t, bell.Emit(Note{1}))
		time.Sleep(time.Second)
		r.restart(func() {
			must(t, bell.Emit(Note{2}))
			must(t, bell.Emit(Note{3}))
			time.Sleep(time.Minute)
		})
		time.Sleep(time.Minute)
		r.wantMessages("event 1", "event 2", "event 3")
	}, site.OnDisk)
}

func TestServiceEventsArriveOnceThroughAFailover(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"b", "c"} {
			r.Server(host, site.OnDisk, func(c *server.Config) { c.Store.Join, c.Logger = true, slog.New(slog.DiscardHandler) })
		}
		time.Sleep(5 * time.Second)
		bell := r.doorbell()
		r.subscribe("bell", rings)
		must(t, bell.Emit(Note{1}))
		time.Sleep(time.Second)
		must(t, bell.Emit(Note{2}))
		r.Kill("hub", r.hub)
		must(t, bell.Emit(Note{3}))
		r.wantMessages("event 1", "event 2", "event 3")
	}, site.OnDisk)
}

func TestSubscriptionWaitsForItsServiceAndSaysSo(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		s, err := r.box.Subscribe(t.Context(), "bell", rings)
		if must(t, err); s.Active || s.Problem == "" {
			t.Fatalf("with no service the subscription is %+v", s)
		}
		bell := r.doorbell()
		r.wantMessages("gap")
		must(t, bell.Emit(Note{1}))
		r.wantMessages("event 1")
	})
}
