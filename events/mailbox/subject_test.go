package mailbox_test

import (
	"testing"
	"time"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/tuple"
)

func TestSubjectSubscriptionWaitsForRoomAndMarksARestart(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx, publisher := t.Context(), r.Node("sensor").Bus()
		publish := func(subject string, n int) {
			must(t, publisher.Publish(ctx, subject, Note{n}))
		}
		wantNote := func(n int) {
			t.Helper()
			msg, err := r.box.Receive(ctx)
			must(t, err)
			got, err := tuple.As[mailbox.BusMessage[Note]](msg.Tuple)
			if err != nil || got.Subject != "alarm.fire" || got.Fields.N != n || got.Source != publisher.Source() {
				t.Fatalf("got %v (%v), want note %d", msg.Tuple, err, n)
			}
			must(t, msg.Ack(ctx))
		}
		must(t, r.box.Create(ctx, mailbox.Capacity(7)))
		r.subscribe("alarms", mailbox.Subject("alarm.>"))
		publish("other.fire", -1)
		for n := range 200 {
			publish("alarm.fire", n)
		}
		time.Sleep(time.Minute)
		if info, err := r.box.Info(ctx); err != nil || info.Messages != 7 || info.Subscriptions[0].Source != "subject alarm.>" {
			t.Fatalf("got %+v, %v", info, err)
		}
		for n := range 200 {
			wantNote(n)
		}

		r.restart(func() {})
		time.Sleep(time.Minute)
		r.wantMessages("gap")
		publish("alarm.fire", 200)
		wantNote(200)
		must(t, r.box.Unsubscribe(ctx, "alarms"))
		time.Sleep(time.Second)
		publish("alarm.fire", 201)
		time.Sleep(time.Second)
		r.wantMessages()

		for _, pattern := range []string{"", "a..b", "_INBOX.>"} {
			_, err := r.box.Subscribe(ctx, "s", mailbox.Subject(pattern))
			wantError(t, err, tuple.ErrInvalid)
		}
	}, site.OnDisk)
}
