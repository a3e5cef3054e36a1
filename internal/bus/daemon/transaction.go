package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

var errDisconnected = fault.Errorf(wire.ErrAborted, "transaction aborted: the connection that began it has ended")

// A transaction is messages that wait for a commit.
type transaction struct {
	connection <-chan struct{} // closed when the holder's ends
	records    []wire.Record
	size       int
}

// heldMessages is the open transactions.
type heldMessages struct {
	mu           sync.Mutex
	transactions map[uuid.UUID]*transaction
	bytes        int
}

func (d *Daemon) hold(ctx context.Context, call wire.Hold) (run uint64, err error) {
	record := call.Record
	if err := record.Check(); err != nil {
		return 0, err
	}
	if err := allowSubject(ctx, secure.Publish, record.Subject); err != nil {
		return 0, err
	}
	h := &d.held
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.transactions[call.ID]
	if t == nil || call.Held == 0 {
		h.release(call.ID)
		t = &transaction{connection: remote.PeerFrom(ctx).Done}
	}
	// A commit must fit in the journal with room to spare, or it would push out its own start.
	size := len(record.Subject) + len(record.Reply) + len(record.Body) + parcelOverhead
	switch {
	case len(t.records) != call.Held || t.connection != remote.PeerFrom(ctx).Done:
		return 0, errDisconnected
	case t.size+size > d.config.KeepBytes/2:
		return 0, fault.Limit("transaction size", t.size+size, d.config.KeepBytes/2)
	case h.bytes+size > d.config.KeepBytes:
		return 0, fault.Limit("bytes held in transactions", h.bytes+size, d.config.KeepBytes)
	}
	t.records = append(t.records, record)
	t.size += size
	h.bytes += size
	h.transactions[call.ID] = t
	return d.run, nil
}

func (d *Daemon) abort(_ context.Context, id uuid.UUID) (struct{}, error) {
	d.held.take(id)
	return struct{}{}, nil
}

// take ends a transaction, and returns it if there was one.
func (h *heldMessages) take(id uuid.UUID) *transaction {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.release(id)
}

// releaseOrphans drops the transactions whose connections have ended.
func (h *heldMessages) releaseOrphans() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, t := range h.transactions {
		if wake.IsClosed(t.connection) {
			h.release(id)
		}
	}
}

func (h *heldMessages) release(id uuid.UUID) *transaction {
	t := h.transactions[id]
	if t != nil {
		h.bytes -= t.size
		delete(h.transactions, id)
	}
	return t
}

// commit returns a transaction's messages, or none if an earlier attempt has published them.
// The caller has entered the source's lane.
func (d *Daemon) commit(source uuid.UUID, commit *wire.Commit, now time.Time) ([]wire.Parcel, error) {
	t := d.held.take(commit.ID)
	switch {
	case d.lanes[laneIndex(source)].sources.Of(source, now).has(commit.First):
		return nil, nil
	case commit.Repeat && commit.Daemon != d.run:
		return nil, wire.ErrInDoubt
	case t == nil || wake.IsClosed(t.connection):
		return nil, errDisconnected
	}
	var parcels []wire.Parcel
	packer := wire.Packer{Source: source, Last: commit.First - 1}
	for i, record := range t.records {
		if packer.Add(record) || i == len(t.records)-1 {
			parcels = append(parcels, packer.Seal())
		}
	}
	return parcels, nil
}
