package client

import (
	"context"
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// BufferSize is how many bytes may wait for the daemon.
	BufferSize = 8 << 20
	// itemOverhead is what a parcel costs beyond its records.
	itemOverhead = 128
)

// ErrFull says that the outbox has no room.
var ErrFull = fault.Errorf(fault.ErrLimit, "the send buffer of %d MiB is full", BufferSize>>20)

// An Outbox sends one source's messages in order, and keeps each until a daemon
// has it.
type Outbox struct {
	link     *Link
	key      uuid.UUID
	refused  func(request string, err error)
	work     wake.Signal // there is more to send, or an answer has come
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
	buffer  *[]byte // that the parcel lies in, if it is one of buffers
	commit  *wire.Commit
	outcome chan<- error
}

// buffers holds those of parcels that a daemon has confirmed.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, wire.ParcelBytes+wire.ParcelBytes/8)) }}

func (i *item) size() int { return len(i.parcel.Records) + itemOverhead }

// NewOutbox returns an outbox that works while [Outbox.Run] does, and is closed
// once owner ends. Refused hears of each message that a daemon turns down, with
// its reply subject if it is a request.
func NewOutbox(owner context.Context, link *Link, key uuid.UUID, refused func(request string, err error)) *Outbox {
	return &Outbox{
		link: link, key: key, refused: refused, owner: owner,
		work: wake.NewSignal(), packer: wire.Packer{Source: wire.SourceOf(key)},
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
		o.work.Notify()
	}
	if o.packer.Add(record) {
		o.seal()
	}
}

func (o *Outbox) seal() {
	switch size := o.packer.Size(); {
	case size >= wire.ParcelBytes/4 && size <= 2*wire.ParcelBytes && o.packer.Fits():
		buffer := buffers.Get().(*[]byte)
		o.push(item{parcel: o.packer.SealInPlace(buffer), buffer: buffer})
	case size > 0:
		o.push(item{parcel: o.packer.Seal()})
	}
}

func (o *Outbox) push(i item) {
	o.items = append(o.items, i)
	o.size += i.size()
	o.work.Notify()
}

// peek returns the items for one call, from the one at index from: a commit alone,
// or parcels of about size bytes. A router's call carries more, since it may have far to go.
func (o *Outbox) peek(from, size int) (items []item, bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for n := from; bytes < size; n++ {
		if n == len(o.items) {
			if o.seal(); n == len(o.items) {
				break
			}
		}
		next := &o.items[n]
		if next.commit != nil && n > from {
			break
		}
		items, bytes = o.items[from:n+1], bytes+next.size()
		if next.commit != nil {
			break
		}
		if len(next.parcel.Via) > 0 {
			size = routedCallSize
		}
	}
	return items, bytes
}

// unsent reports whether anything follows the first sent items, and whether that is a commit.
func (o *Outbox) unsent(sent int) (more, commit bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sent < len(o.items) {
		return true, o.items[sent].commit != nil
	}
	return o.packer.Size() > 0, false
}

func (o *Outbox) hasSealed(sent int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return sent < len(o.items)
}

// finish lets go of the first n items.
func (o *Outbox) finish(n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range n {
		o.size -= o.items[i].size()
		if buffer := o.items[i].buffer; buffer != nil {
			buffers.Put(buffer)
		}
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
