package join

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
)

// A Mirror offers a Joiner's items where there is no registrar. Its methods
// run under the Joiner's mutex.
type Mirror interface {
	// Put takes an item's state, perhaps again, and reports whether it is offered.
	Put(record codec.Raw, term time.Duration) bool
	Remove(id uuid.UUID, detail string)
}

// SetMirror gives m every item, and from then on every change. It may be nil.
func (j *Joiner) SetMirror(m Mirror) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mirror = m
	for _, r := range j.registrations {
		r.updateMirror()
		r.changed.Notify()
	}
}

func (r *Registration) updateMirror() {
	m := r.joiner.mirror
	if m != nil && r.err != nil {
		m.Remove(r.record.ID, r.detail)
	}
	r.mirrored = m != nil && r.err == nil && m.Put(r.encoded, r.term)
}

// AwaitMirror waits until the mirror offers the item or a registrar is in reach, and reports whether it was the first.
func (r *Registration) AwaitMirror(ctx context.Context) (offered bool) {
	_ = r.await(ctx, func() bool { // offered says how it ended
		offered = r.mirrored && len(r.joiner.sessions) == 0
		return offered || r.err != nil || len(r.joiner.sessions) > 0
	})
	return offered
}

// Holding reports whether there is any registration. The channel closes when that changes.
func (j *Joiner) Holding() (holding bool, changed <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.registrations) > 0, j.holding.Next()
}

// Answered reports whether, for each item, some registrar holds it or all have refused it.
func (j *Joiner) Answered() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.followFinder()
	for _, r := range j.registrations {
		// A registrar that holds an earlier state will do, or an item that never rests would never count.
		held := false
		for _, s := range j.sessions {
			at := r.statusAt(s)
			held = held || at != nil && at.held != nil
		}
		if !held && r.tally().pending > 0 {
			return false
		}
	}
	return true
}
