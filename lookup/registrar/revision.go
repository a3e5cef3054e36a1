package registrar

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"unique"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// A revision is one state of an item. It never changes.
type revision struct {
	catalog.Record
	encoded codec.Raw
	// forOthers lacks the loopback endpoints, and is empty if there are none.
	forOthers    codec.Raw
	registration *registration
}

// A registration is one incarnation's lease, shared by its successive revisions.
type registration struct {
	id     uuid.UUID
	lease  leasing.ID
	owner  catalog.Token
	holder unique.Handle[holder]
	// shared holds a detached item at other registrars. The registrar's mutex guards it.
	shared *join.Registration
	// restored is set from a restart or a reprieve until the next renewal.
	restored atomic.Bool
	// renewed is set while a renewal waits to be saved.
	renewed atomic.Bool
	// term is that of the last grant or renewal, which was at renewedAt.
	term, renewedAt atomic.Int64
}

// A holder is the machine that an item came from.
type holder struct {
	Host   string
	Origin string
}

func (h holder) String() string {
	if h.Origin == "" {
		return h.Host + " (the registrar's machine)"
	}
	return h.Host + " (" + h.Origin + ")"
}

// originOf returns the caller's IP address, or "" for this machine.
func originOf(ctx context.Context) string {
	peer := remote.PeerFrom(ctx)
	if peer == nil || peer.Local {
		return ""
	}
	if addr, ok := peer.Addr.(*net.TCPAddr); ok {
		return addr.IP.String()
	}
	return peer.Addr.String()
}

// newRevision checks an encoded record, and gives it memory of its own.
func newRevision(encoded codec.Raw) (*revision, error) {
	rev := new(revision)
	var err error
	if rev.Record, rev.encoded, err = catalog.Decode(encoded); err != nil {
		return nil, err
	}
	if err := rev.Validate(); err != nil {
		return nil, err
	}
	if rev.HasRepeats() {
		return revisionOf(rev.Record)
	}
	if slices.ContainsFunc(rev.Endpoints, catalog.Endpoint.IsLoopback) {
		stripped := rev.WithoutLoopback()
		rev.forOthers, err = stripped.Encode()
	}
	return rev, err
}

func revisionOf(record catalog.Record) (*revision, error) {
	encoded, err := record.Encode()
	if err != nil {
		return nil, err
	}
	return newRevision(encoded)
}

// A viewer is who asks.
type viewer struct {
	origin string
	caller *secure.Caller
}

func viewerOf(ctx context.Context) viewer { return viewer{originOf(ctx), secure.CallerFrom(ctx)} }

func (v viewer) maySee(rev *revision) bool {
	return !v.caller.Limited() || slices.ContainsFunc(rev.Types, func(name string) bool {
		return name == catalog.RegistrarType || v.caller.May(secure.Lookup, name)
	})
}

func (v viewer) selects(q *catalog.Query, rev *revision) bool {
	return rev != nil && q.Matches(&rev.Item) && v.maySee(rev)
}

// encoding shows loopback endpoints only to the machine that registered them.
func (v viewer) encoding(rev *revision) codec.Raw {
	if rev.forOthers != "" && rev.registration.holder.Value().Origin != v.origin {
		return rev.forOthers
	}
	return rev.encoded
}

// A change replaces one revision with another. Either may be nil.
type change struct {
	before, after *revision
	reason        catalog.Reason
}

// commit makes a change, under the mutex, and tells everyone who follows.
func (r *Registrar) commit(c change) {
	size := 0
	if c.before != nil {
		r.bytes -= len(c.before.encoded)
		size += len(c.before.encoded)
		if c.after == nil || c.after.registration != c.before.registration {
			r.grantor.Revoke(c.before.registration.lease)
		}
	}
	if c.after != nil {
		r.items.Put(c.after)
		r.bytes += len(c.after.encoded)
		size += len(c.after.encoded)
	} else {
		r.items.Remove(c.before.ID)
	}
	r.changes.Append(c, size)
	r.saver.markDirty(c.id())
	r.reshare(c)
	if c.before == nil || c.after == nil || !c.before.Equal(&c.after.Item) {
		_ = r.notify.EmitEach(c.notification) // an item is far below the limit of an event
	}
}

func (c change) id() uuid.UUID {
	if c.after != nil {
		return c.after.ID
	}
	return c.before.ID
}

func (r *Registrar) leaseEnded(reg *registration, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rev, ok := r.items.Get(reg.id)
	if !ok || rev.registration != reg {
		return
	}
	reason := catalog.Cancelled
	if errors.Is(cause, leasing.ErrExpired) {
		if r.reprieve(rev) {
			return
		}
		reason = catalog.Expired
		r.expirations.Add(1)
	}
	r.commit(change{before: rev, reason: reason})
}
