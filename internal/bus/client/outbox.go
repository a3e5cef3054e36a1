package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// BufferSize is how many bytes may wait for the daemon.
	BufferSize = 8 << 20
	// A call carries about callSize bytes, which the daemon reads in one piece.
	// A router's carries more, since it may have far to go.
	callSize       = 44 << 10
	routedCallSize = 1 << 20
	// itemOverhead is what a parcel costs beyond its records.
	itemOverhead = 128
)

// ErrFull says that the outbox has no room.
var ErrFull = fault.Errorf(fault.ErrLimit, "the send buffer of %d MiB is full", BufferSize>>20)

// An Outbox sends one source's messages in order, and keeps each until a daemon
// has it. Whatever gathers during one call goes in the next.
type Outbox struct {
	link     *Link
	key      uuid.UUID
	refused  func(request string, err error)
	filled   wake.Signal
	owner    context.Context
	mu       sync.Mutex
	packer   wire.Packer
	items    []item
	size     int            // of items, those in flight included
	finished uint64         // how many items have left
	progress wake.Broadcast // when items leave
}

// An item is a parcel, or else a commit.
type item struct {
	parcel  wire.Parcel
	commit  *wire.Commit
	outcome chan<- error
}

func (i *item) size() int { return len(i.parcel.Records) + itemOverhead }

// NewOutbox returns an outbox that works while [Outbox.Run] does, and is closed
// once owner ends. Refused hears of each message that a daemon turns down, with
// its reply subject if it is a request.
func NewOutbox(owner context.Context, link *Link, key uuid.UUID, refused func(request string, err error)) *Outbox {
	return &Outbox{
		link: link, key: key, refused: refused, owner: owner,
		filled: wake.NewSignal(), packer: wire.Packer{Source: wire.SourceOf(key)},
	}
}

// TryAdd queues a message that has passed its Check, unless the outbox is full.
func (o *Outbox) TryAdd(record wire.Record) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.owner.Err() != nil {
		return remote.ErrClosed
	}
	if !o.hasRoom() {
		return ErrFull
	}
	o.add(record)
	return nil
}

// Add is TryAdd, but waits for room.
func (o *Outbox) Add(ctx context.Context, record wire.Record) error {
	return o.whenRoom(ctx, func() { o.add(record) })
}

// Forward queues a parcel from another LAN, once there is room.
func (o *Outbox) Forward(ctx context.Context, parcel wire.Parcel) error {
	return o.whenRoom(ctx, func() { o.push(item{parcel: parcel}) })
}

func (o *Outbox) whenRoom(ctx context.Context, queue func()) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.await(ctx, o.hasRoom)
	if err == nil {
		queue()
	}
	return err
}

// Commit publishes the count messages that a daemon holds, after those queued so far.
func (o *Outbox) Commit(ctx context.Context, commit wire.Commit, count int) error {
	outcome := make(chan error, 1)
	o.mu.Lock()
	o.seal()
	commit.First = o.packer.Last + 1
	o.packer.Last += uint64(count)
	o.push(item{commit: &commit, outcome: outcome})
	o.mu.Unlock()

	var err error
	select {
	case err = <-outcome:
		if !errors.Is(err, wire.ErrInDoubt) {
			return err
		}
	case <-ctx.Done():
		err = o.link.Explain(ctx.Err())
	case <-o.owner.Done():
		err = remote.ErrClosed
	}
	return fault.Errorf(remote.ErrOutcomeUnknown, "the transaction may or may not commit: %w", err)
}

// Flush waits until a daemon has answered for everything queued so far.
func (o *Outbox) Flush(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seal()
	target := o.finished + uint64(len(o.items))
	return o.await(ctx, func() bool { return o.finished >= target })
}

func (o *Outbox) hasRoom() bool { return o.size+o.packer.Size() < BufferSize }

// await releases the lock until ready holds.
func (o *Outbox) await(ctx context.Context, ready func() bool) error {
	for {
		switch {
		case o.owner.Err() != nil:
			return remote.ErrClosed
		case ready():
			return nil
		case ctx.Err() != nil:
			return o.link.Explain(ctx.Err())
		}
		progress := o.progress.Next()
		o.mu.Unlock()
		_, _ = wake.ReceiveWhile(ctx, o.owner, progress)
		o.mu.Lock()
	}
}

func (o *Outbox) add(record wire.Record) {
	if o.packer.Size() == 0 {
		o.filled.Notify()
	}
	if o.packer.Add(record) {
		o.seal()
	}
}

func (o *Outbox) seal() {
	if o.packer.Size() > 0 {
		o.push(item{parcel: o.packer.Seal()})
	}
}

func (o *Outbox) push(i item) {
	o.items = append(o.items, i)
	o.size += i.size()
	o.filled.Notify()
}

// Run sends until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	for ctx.Err() == nil {
		items := o.next()
		if len(items) == 0 {
			_ = wake.On(ctx, o.filled)
			continue
		}
		pause := o.send(ctx, items)
		if ctx.Err() != nil {
			return
		}
		o.finish(len(items))
		if pause > 0 {
			_ = wake.After(ctx, pause)
		}
	}
}

// next returns the items for one call: parcels, or a commit alone.
func (o *Outbox) next() []item {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size < callSize {
		o.seal()
	}
	if len(o.items) > 0 && o.items[0].commit != nil {
		return o.items[:1]
	}
	n, size, limit := 0, 0, callSize
	for ; n < len(o.items) && size < limit && o.items[n].commit == nil; n++ {
		size += o.items[n].size()
		if len(o.items[n].parcel.Via) > 0 {
			limit = routedCallSize
		}
	}
	return o.items[:n]
}

func (o *Outbox) send(ctx context.Context, items []item) (pause time.Duration) {
	call := wire.Publish{Key: o.key, Commit: items[0].commit}
	if call.Commit == nil {
		call.Parcels = make([]wire.Parcel, len(items))
		for i := range items {
			call.Parcels[i] = items[i].parcel
		}
	}
	var answer wire.Published
	err := o.link.Do(ctx, func(route remote.Route) (err error) {
		answer, err = remote.Call[wire.Published](ctx, route, wire.MethodPublish, &call)
		if call.Commit != nil && errors.Is(err, remote.ErrOutcomeUnknown) {
			call.Commit.Repeat = true
		}
		return err
	})
	switch {
	case ctx.Err() != nil:
	case call.Commit != nil:
		items[0].outcome <- err
	case err != nil:
		o.refused("", err)
	}
	for _, refusal := range answer.Refusals {
		o.refused(refusal.Request, refusal.Err())
	}
	return answer.Pause
}

func (o *Outbox) finish(n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range n {
		o.size -= o.items[i].size()
	}
	clear(o.items[:n])
	if n == len(o.items) {
		o.items = o.items[:0]
	} else {
		o.items = o.items[n:]
	}
	o.finished += uint64(n)
	o.progress.Notify()
}
