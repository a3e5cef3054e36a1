// Package mailbox keeps messages and events for programs that are not always there.
//
// A mailbox has a name and lives in a store. Any number of programs send to it, and
// its readers compete: each message goes to one, and comes back unless it is
// acknowledged. It can also hold subscriptions on its owner's behalf, to a space, lookup,
// a service or a subject of the bus, so that a sleeping device misses nothing.
package mailbox

import (
	"cmp"
	"context"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// DefaultCapacity is how many messages a mailbox holds.
const DefaultCapacity = 100_000

// Errors, to be tested with [errors.Is].
var (
	// ErrNoMailbox means that the mailbox was never created, was deleted, or ran out of lease.
	ErrNoMailbox = wire.ErrNoMailbox
	// ErrNoSubscription means that the mailbox has no subscription of that name.
	ErrNoSubscription = wire.ErrNoSubscription
	// ErrEmpty means that no message is waiting. It is the same as space.ErrNoMatch.
	ErrEmpty = wire.ErrNoMatch
	// ErrUnwanted is for the function given to [Mailbox.Deliver] to return.
	ErrUnwanted = fault.New("mailbox.unwanted", "the message is not wanted")
)

// A Mailbox is the way to one mailbox. It holds no resources, and is safe for concurrent use.
type Mailbox struct {
	store *client.Client
	name  string
}

// New returns the mailbox of that name in a store, and contacts nobody.
// Node.Mailbox does so for the node's own store.
func New(store *space.Store, name string) *Mailbox { return &Mailbox{clientOf(store), name} }

func clientOf(store *space.Store) *client.Client { return (*client.Rows)(store).First() }

// Name returns the mailbox's name.
func (m *Mailbox) Name() string { return m.name }

func (m *Mailbox) space() string { return wire.MailboxPrefix + m.name }

func (m *Mailbox) do(ctx context.Context, op wire.Op) error {
	op.Space = m.space()
	_, err := m.store.Do(ctx, op)
	return err
}

// An Option changes how a mailbox is created, or a message received.
type Option func(*options)

type options struct {
	term     time.Duration
	capacity int
}

func optionsOf(opts []Option) options {
	o := options{capacity: DefaultCapacity}
	for _, option := range opts {
		option(&o)
	}
	if o.term == leasing.Any {
		o.term = 0
	}
	return o
}

// Lease sets a term. For Create it is how long the mailbox lasts, by default for
// good. For Receive it is how long a message outlives a dead reader, by default 10 s.
func Lease(term time.Duration) Option { return func(o *options) { o.term = term } }

// Capacity sets how many messages Create makes room for.
func Capacity(messages int) Option { return func(o *options) { o.capacity = messages } }

// Create makes the mailbox. If it exists, its messages and subscriptions stay, and
// it gets this call's capacity and a fresh lease: creating it again is how to renew it.
func (m *Mailbox) Create(ctx context.Context, opts ...Option) error {
	o := optionsOf(opts)
	return m.do(ctx, wire.Op{Kind: wire.Create, Lease: wire.NewLeaseID(), Term: cmp.Or(o.term, leasing.Forever), Max: o.capacity})
}

// Delete removes the mailbox, with its messages and subscriptions.
func (m *Mailbox) Delete(ctx context.Context) error {
	return m.do(ctx, wire.Op{Kind: wire.Delete})
}

// Send stores messages, which are structs or tuples: all of them or none, and each
// once. A mailbox that is full refuses them with [tuple.ErrLimit].
func (m *Mailbox) Send(ctx context.Context, messages ...any) error {
	return m.do(ctx, wire.Op{Kind: wire.Write, Tuples: tuple.Of(messages...)})
}

// Info describes a mailbox.
type Info struct {
	Name string `json:"name"`
	// Messages counts those that wait, and Claimed those that readers have yet to acknowledge.
	Messages int `json:"messages"`
	Claimed  int `json:"claimed"`
	// Readers counts those that are waiting for a message.
	Readers  int `json:"readers"`
	Capacity int `json:"capacity"`
	// Remaining is what is left of the lease, or 0 for a mailbox that lasts for good.
	Remaining     time.Duration  `json:"remaining,omitzero"`
	Subscriptions []Subscription `json:"subscriptions"`
}

// Info describes the mailbox.
func (m *Mailbox) Info(ctx context.Context) (Info, error) {
	infos, err := describe(ctx, m.store, m.space())
	if err != nil {
		return Info{}, err
	}
	if len(infos) == 0 {
		return Info{}, wire.NoMailbox(m.name)
	}
	return infos[0], nil
}

// List describes the mailboxes of a store, by name.
func List(ctx context.Context, store *space.Store) ([]Info, error) {
	return describe(ctx, clientOf(store), "")
}

func describe(ctx context.Context, store *client.Client, spaceName string) (infos []Info, _ error) {
	reply, err := store.Query(ctx, wire.Op{Kind: wire.Mailboxes, Space: spaceName})
	for _, box := range reply.More().Mailboxes {
		info := Info{box.Name, box.Messages, box.Claimed, box.Readers, box.Capacity, box.Remaining, []Subscription{}}
		if info.Remaining == leasing.Forever {
			info.Remaining = 0
		}
		for _, s := range box.Subscriptions {
			info.Subscriptions = append(info.Subscriptions, Subscription{s.Name, describeSource(s.Source), s.Started && s.Problem == "", s.Problem})
		}
		infos = append(infos, info)
	}
	return infos, err
}
