package mailbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

type Note struct{ N int }

// A rig has a server on the host "hub", and a mailbox that its owner has created.
type rig struct {
	*site.Site
	t     *testing.T
	hub   *server.Server
	owner *djinn.Node
	box   *mailbox.Mailbox
}

func withMailbox(t *testing.T, test func(*testing.T, *rig), changes ...func(*server.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Site: site.New(t), t: t}
		r.hub, r.owner = r.Server("hub", changes...), r.Node("owner")
		r.box = r.owner.Mailbox("door")
		must(t, r.box.Create(t.Context()))
		test(t, r)
	})
}

// restart takes the store down while something happens.
func (r *rig) restart(meanwhile func()) {
	r.Kill("hub", r.hub)
	meanwhile()
	r.hub = r.Server("hub", site.OnDisk)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

func summary(msg *mailbox.Message) string {
	if event, ok := msg.LookupEvent(); ok {
		return fmt.Sprint(event.Kind, " ", event.Item.Name, event.Reason)
	}
	if event, err := tuple.As[mailbox.ServiceEvent[Note]](msg.Tuple); err == nil {
		return fmt.Sprint("event ", event.Value.N)
	}
	if _, err := tuple.As[mailbox.Gap](msg.Tuple); err == nil {
		return "gap"
	}
	n, _ := msg.Tuple.Get("n")
	return msg.Subscription + n.String()
}

// wantMessages acknowledges all that arrives within 20 s.
func (r *rig) wantMessages(want ...string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 20*time.Second)
	defer cancel()
	var got []string
	err := r.box.Deliver(ctx, func(_ context.Context, msg *mailbox.Message) error {
		got = append(got, summary(msg))
		return nil
	})
	if wantError(r.t, err, mailbox.ErrEmpty); !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func (r *rig) receive(box *mailbox.Mailbox) *mailbox.Message {
	r.t.Helper()
	msg, err := box.Receive(r.t.Context())
	must(r.t, err)
	return msg
}

func TestReadersCompeteAndUnacknowledgedMessagesReturn(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx, doomed := t.Context(), r.Node("doomed")
		must(t, r.Node("sender").Mailbox("door").Send(ctx, Note{1}, Note{2}, Note{3}))
		first, second, third := r.receive(doomed.Mailbox("door")), r.receive(r.box), r.receive(r.box)
		if got := []string{summary(first), summary(second), summary(third)}; !slices.Equal(got, []string{"1", "2", "3"}) {
			t.Fatalf("received %v", got)
		}
		_, err := r.box.TryReceive(ctx)
		wantError(t, err, mailbox.ErrEmpty)

		resumed, err := r.Node("other").Mailbox("door").Resume(second.Detach())
		must(t, err)
		must(t, resumed.Ack(ctx))
		wantError(t, second.Ack(ctx), leasing.ErrUnknownLease)
		must(t, third.Release(ctx))
		r.Kill("doomed", doomed)
		r.restart(func() {})
		r.wantMessages("3", "1")
	}, site.OnDisk)
}

func TestMailboxEndsWithItsLease(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		wantError(t, r.box.Create(ctx, mailbox.Lease(-time.Second)), tuple.ErrInvalid)
		wantError(t, r.owner.Mailbox("").Create(ctx), tuple.ErrInvalid)
		must(t, r.box.Create(ctx, mailbox.Lease(time.Minute)))
		must(t, r.box.Send(ctx, Note{1}))
		time.Sleep(50 * time.Second)
		must(t, r.box.Create(ctx, mailbox.Lease(time.Minute)))
		renewed := time.Now()
		r.wantMessages("1")

		_, err := r.box.Receive(ctx)
		if wantError(t, err, mailbox.ErrNoMailbox); time.Since(renewed).Round(time.Second) != time.Minute {
			t.Errorf("it ended %v after its renewal", time.Since(renewed))
		}
		wantError(t, r.box.Send(ctx, Note{2}), mailbox.ErrNoMailbox)
		wantError(t, r.box.Delete(ctx), mailbox.ErrNoMailbox)
	})
}

func TestFullMailboxRefusesSenders(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		must(t, r.box.Create(ctx, mailbox.Capacity(2)))
		must(t, r.box.Send(ctx, Note{1}))
		wantError(t, r.box.Send(ctx, Note{2}, Note{3}), tuple.ErrLimit)
		wantError(t, r.box.Send(ctx, Note{2}, "text"), tuple.ErrInvalid)
		boxes, err := r.owner.Mailboxes(ctx)
		if must(t, err); len(boxes) != 1 || boxes[0].Name != "door" || boxes[0].Messages != 1 || boxes[0].Capacity != 2 {
			t.Errorf("listed %+v", boxes)
		}
		if spaces, err := r.owner.Store().Spaces(ctx); err != nil || len(spaces) != 0 {
			t.Errorf("the spaces are %v, %v", spaces, err)
		}
	})
}

func TestDeliverKeepsWhatFailsAndDropsWhatIsUnwanted(t *testing.T) {
	withMailbox(t, func(t *testing.T, r *rig) {
		ctx, broken := t.Context(), errors.New("broken")
		r.subscribe("spam", mailbox.Space("notes"))
		must(t, r.owner.Space("notes").Write(ctx, tuple.Of(Note{1}, Note{2})...))
		must(t, r.box.Send(ctx, Note{3}, Note{4}))
		wantError(t, r.box.Deliver(ctx, func(_ context.Context, msg *mailbox.Message) error {
			if msg.Subscription == "spam" {
				return mailbox.ErrUnwanted
			}
			return broken
		}), broken)
		must(t, r.owner.Space("notes").Write(ctx, tuple.Of(Note{5})...))
		if msg := r.receive(r.box); msg.Attempt != 2 || msg.Release(ctx) != nil {
			t.Errorf("received %+v", msg)
		}
		r.wantMessages("3", "4")
	})
}
