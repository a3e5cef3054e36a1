package registrar

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"
	"unique"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/leasing"
)

type (
	revision = reading.Revision[*registration]
	change   = reading.Change[*registration]
)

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
	// unheard is set from a restart until the next renewal.
	unheard atomic.Bool
	// dirty is set while it waits for the saver.
	dirty atomic.Bool
	// term is that of the last grant or renewal, which was at renewedAt.
	term, renewedAt atomic.Int64
}

func (reg *registration) Origin() string { return reg.holder.Value().Origin }

func (*registration) WatcherTerm() time.Duration { return 0 }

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

// commit makes a change, under the mutex, and tells everyone who follows.
func (r *Registrar) commit(c change) {
	size := 0
	if c.Before != nil {
		r.bytes -= len(c.Before.Encoded)
		size += len(c.Before.Encoded)
		if c.After == nil || c.After.Registration != c.Before.Registration {
			r.grantor.Revoke(c.Before.Registration.lease)
		}
	}
	if c.After != nil {
		r.items.Put(c.After)
		r.bytes += len(c.After.Encoded)
		size += len(c.After.Encoded)
	} else {
		r.items.Remove(c.Before.Registration.id)
	}
	r.reader.Append(c, size)
	r.saver.markDirty(cmp.Or(c.After, c.Before).Registration)
	same := c.Before != nil && c.After != nil && c.Before.SameItem(&c.After.Packed)
	r.record(c, same)
	r.reshare(c)
	if !same {
		_ = r.notify.EmitEach(notifier(c)) // an item is far below the limit of an event
	}
}

func (r *Registrar) leaseEnded(reg *registration, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rev, ok := r.items.Get(reg.id)
	if !ok || rev.Registration != reg || r.recorder == nil { // The last, if loading failed.
		return
	}
	ended := change{Before: rev, Reason: catalog.Cancelled, Detail: catalog.DetailClosed + " on " + reg.holder.Value().Host}
	if errors.Is(cause, leasing.ErrExpired) {
		if r.reprieve(rev) {
			return
		}
		ended.Reason, ended.Detail = catalog.Expired, r.whyExpired(rev)
		r.expirations.Add(1)
	}
	r.commit(ended)
}
