package mailbox

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A Message is hidden from other readers until it is acknowledged or released. If
// its reader dies first, it comes back in its old place.
type Message struct {
	// Tuple is what was sent or written. [tuple.As] turns it into a struct.
	Tuple tuple.Tuple `json:"tuple"`
	// Subscription names the one that delivered it, and is empty if it was sent.
	Subscription string `json:"subscription,omitempty"`
	// Attempt is 1, plus the readers that died or failed with it.
	Attempt int `json:"attempt"`

	box   *Mailbox
	lease leasing.ID
	hold  *client.Hold // nil if it was resumed
}

// A ServiceEvent is the message for an event of a service whose values are E.
type ServiceEvent[E any] struct {
	// Source is the service's ID, and Seq the event's number there.
	Source uuid.UUID
	Seq    uint64
	Value  E
}

// A BusMessage is the message for one that was published on the bus, with the fields F.
type BusMessage[F any] struct {
	// Subject, Reply, Source and Seq are as in the bus's own messages.
	Subject, Reply string
	Source         uuid.UUID
	Seq            uint64
	Fields         F
}

// A Gap is the message that says that its subscription may have missed events here.
type Gap struct{ Reason string }

// LookupEvent returns the change to lookup that the message reports, if it is one.
func (msg *Message) LookupEvent() (event lookup.Event, ok bool) {
	ok = msg.Tuple.Is(wire.LookupEventType) && json.Unmarshal(msg.Tuple.FieldsJSON(), &event) == nil
	return event, ok
}

// Receive returns the oldest message, and waits for one if need be.
func (m *Mailbox) Receive(ctx context.Context, opts ...Option) (*Message, error) {
	return m.receive(ctx, wire.Block, opts)
}

// TryReceive is Receive that fails with [ErrEmpty] rather than wait.
func (m *Mailbox) TryReceive(ctx context.Context, opts ...Option) (*Message, error) {
	return m.receive(ctx, wire.NoWait, opts)
}

func (m *Mailbox) receive(ctx context.Context, wait wire.Wait, opts []Option) (*Message, error) {
	hold, err := m.store.Hold(ctx, wire.Op{
		Kind: wire.Claim, Space: m.space(), Templates: make([]tuple.Template, 1), Wait: wait, Term: optionsOf(opts).term,
	})
	if errors.Is(err, ErrEmpty) {
		return nil, fault.Restore(fault.Codes(err), "mailbox "+m.name+" has no message")
	} else if err != nil {
		return nil, err
	}
	reply := hold.Reply
	if len(reply.Tuples) == 0 {
		hold.Forget()
		return nil, fault.Invalidf("the store's reply holds no message")
	}
	return &Message{reply.Tuples[0], reply.More().Label, int(reply.Number), m, hold.ID(), hold}, nil
}

// Ack removes the message for good. If it had already gone back, Ack fails with [leasing.ErrUnknownLease].
func (msg *Message) Ack(ctx context.Context) error {
	defer msg.Detach()
	return msg.box.do(ctx, wire.Op{Kind: wire.Write, Claim: msg.lease})
}

// Release puts the message back, as closing the node does.
func (msg *Message) Release(ctx context.Context) error {
	msg.Detach()
	return msg.box.do(ctx, wire.Op{Kind: wire.Release, Lease: msg.lease})
}

// Detach stops keeping the message hidden, and returns the secret with which any
// process can [Mailbox.Resume] it before its term ends. It is a lease's ID, as a UUID.
func (msg *Message) Detach() (token string) {
	if msg.hold != nil {
		msg.hold.Forget()
	}
	return msg.Token()
}

// Token returns what Detach does, and goes on keeping the message hidden.
func (msg *Message) Token() string { return uuid.UUID(msg.lease).String() }

// Resume returns the message that a token names, to be acknowledged or released. It has no Tuple.
func (m *Mailbox) Resume(token string) (*Message, error) {
	id, err := uuid.Parse(token)
	if err != nil || id == uuid.Nil {
		return nil, fault.Invalidf("%.64q is not the token of a message", token)
	}
	return &Message{box: m, lease: leasing.ID(id)}, nil
}

// Deliver pushes the backlog and then each new message to handle, in order and one
// at a time, through any outage, until ctx ends or handle fails.
//
// A nil result acknowledges the message. [ErrUnwanted] drops it, and if a
// subscription delivered it, ends that subscription and drops its other messages.
// Any other error leaves the message for next time, and is returned. A message whose
// acknowledgement could not reach the store in time comes again.
func (m *Mailbox) Deliver(ctx context.Context, handle func(context.Context, *Message) error, opts ...Option) error {
	for {
		msg, err := m.Receive(ctx, opts...)
		if err != nil {
			return err
		}
		if err := msg.handOver(ctx, handle); err != nil {
			return err
		}
	}
}

func (msg *Message) handOver(ctx context.Context, handle func(context.Context, *Message) error) error {
	defer msg.Detach()
	verdict := handle(ctx, msg)
	// The verdict counts even if ctx ended meanwhile. The store's client bounds the wait.
	ctx = context.WithoutCancel(ctx)
	var err error
	switch unwanted := errors.Is(verdict, ErrUnwanted); {
	case verdict != nil && !unwanted:
		_ = msg.box.do(ctx, wire.Op{Kind: wire.Fail, Lease: msg.lease}) // If this is lost, the lease runs out.
		return verdict
	case unwanted && msg.Subscription != "":
		err = msg.box.do(ctx, wire.Op{Kind: wire.Disown, Name: msg.Subscription})
	}
	if err == nil {
		err = msg.Ack(ctx)
	}
	if fault.IsAny(err, client.ErrNoStore, leasing.ErrUnknownLease, remote.ErrOutcomeUnknown) {
		return nil
	}
	return err
}
