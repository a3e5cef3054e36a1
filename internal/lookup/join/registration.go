package join

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	// stragglerWait is how long other registrars are waited for once one has accepted.
	stragglerWait = 250 * time.Millisecond
	withdrawWait  = time.Second
)

// Config describes one registration.
type Config struct {
	// Record with no counter starts a new incarnation. One that has a counter is
	// a copy of what a registrar holds: it is never raised, and outlasts denials.
	Record catalog.Record
	Owner  *statedir.Secret
	Term   time.Duration
	// OnEnd runs once, on a goroutine of the Joiner, if registrars end the registration.
	OnEnd func(cause error)
}

// A Registration is one item being held.
type Registration struct {
	joiner *Joiner
	owner  *statedir.Secret
	term   time.Duration
	onEnd  func(cause error)

	place    int           // in the Joiner's list
	statuses *status       // a list, with one for each session at most
	done     chan struct{} // nil until asked for
	record   catalog.Record
	encoded  codec.Raw
	copied   bool
	mirrored bool
	starting bool           // no full round of answers has come yet
	changed  wake.Broadcast // when a registrar answers
	err      error
	detail   string // why it ends, for watchers
}

// NewStamp returns the stamp of a new incarnation, which is one run of a holder. Of two
// runs, registrars keep the one with the higher counter. Taking that from the clock
// makes a restarted holder the newer one without asking anybody.
func NewStamp(ctx context.Context) catalog.Stamp {
	return catalog.Stamp{Counter: uint64(max(network.From(ctx).WallClock().UnixMilli(), 1)), Nonce: rand.Uint64()}
}

// Add starts to hold a record, and does not wait.
func (j *Joiner) Add(config Config) (*Registration, error) {
	r := &Registration{joiner: j, owner: config.Owner, term: config.Term, onEnd: config.OnEnd, record: config.Record}
	if r.copied = r.record.Stamp.Counter != 0; !r.copied {
		r.record.Stamp, r.starting = NewStamp(j.ctx), true
	}
	var err error
	if r.encoded, err = r.record.Encode(); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return nil, remote.ErrClosed
	}
	j.followFinder()
	j.list(r)
	r.enqueueEverywhere()
	return r, nil
}

func (r *Registration) enqueueEverywhere() {
	r.updateMirror()
	for _, s := range r.joiner.sessions {
		s.enqueue(r)
	}
}

// Item returns the present state. Callers must not modify its slices.
func (r *Registration) Item() catalog.Item {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	return r.record.Item
}

// Set replaces the item, and does not wait.
func (r *Registration) Set(item catalog.Item) error {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	if r.err != nil || item.Equal(&r.record.Item) {
		return r.err
	}
	next := r.record
	next.Item = item
	next.Stamp.Version++
	return r.replace(next)
}

// Copy replaces a copied record with a later one, and does not wait.
func (r *Registration) Copy(record catalog.Record) error {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	if r.err != nil {
		return r.err
	}
	return r.replace(record)
}

func (r *Registration) replace(next catalog.Record) error {
	encoded, err := next.Encode()
	if err != nil {
		return err
	}
	r.record, r.encoded = next, encoded
	r.enqueueEverywhere()
	return nil
}

// Done is closed when the registration is no longer held.
func (r *Registration) Done() <-chan struct{} {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	if r.done == nil {
		if r.done = make(chan struct{}); r.err != nil {
			close(r.done)
		}
	}
	return r.done
}

// Err says why the registration is no longer held, and is nil until then.
func (r *Registration) Err() error {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	return r.err
}

// A tally sums up what the registrars in reach have said of the present state.
type tally struct {
	accepted, pending int
	refusal           error
	allDenied         bool
}

func (r *Registration) tally() tally {
	t := tally{allDenied: len(r.joiner.sessions) > 0}
	for _, s := range r.joiner.sessions {
		status := r.statusAt(s)
		switch {
		case status == nil || status.answered != r.record.Stamp:
			t.pending++
			t.allDenied = false
		case status.refusal == nil:
			t.accepted++
			t.allDenied = false
		default:
			t.refusal = status.refusal
			t.allDenied = t.allDenied && fault.IsAny(status.refusal, remote.ErrDenied, remote.ErrInvalid)
		}
	}
	return t
}

// handleAnswer draws the consequences of a registrar's answer for the state stamped sent.
func (r *Registration) handleAnswer(sent catalog.Stamp, grant catalog.Grant, refusal error) {
	defer r.changed.Notify()
	switch {
	case r.err != nil || !sent.SameIncarnation(r.record.Stamp):
	case errors.Is(refusal, catalog.ErrSuperseded) && r.starting && grant.Counter+1 > sent.Counter:
		next := r.record
		next.Stamp.Counter = grant.Counter + 1
		if err := r.replace(next); err != nil {
			r.fail(err)
		}
	case fault.IsAny(refusal, catalog.ErrSuperseded, catalog.ErrDeregistered):
		r.fail(refusal)
	default:
		t := r.tally()
		r.starting = r.starting && t.pending > 0
		if t.allDenied && !r.copied {
			r.fail(t.refusal)
		}
	}
}

func (r *Registration) fail(cause error) {
	r.end(cause)
	if onEnd := r.onEnd; onEnd != nil {
		r.joiner.running.Go(func() { onEnd(cause) })
	}
}

func (r *Registration) end(cause error) {
	if r.err != nil {
		return
	}
	r.err = cause
	if r.done != nil {
		close(r.done)
	}
	r.joiner.unlist(r)
	r.enqueueEverywhere()
	r.changed.Notify()
}

// await waits until ready, which runs under the mutex, says so.
func (r *Registration) await(ctx context.Context, ready func() bool) error {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	for r.joiner.followFinder(); !ready(); r.joiner.followFinder() {
		if err := r.changed.Wait(ctx, &r.joiner.mu); err != nil {
			return err
		}
	}
	return nil
}

// Flush waits for the registrars in reach, if any, to answer for the present
// state. It fails if the registration has ended, or if they all refuse.
func (r *Registration) Flush(ctx context.Context) error {
	var t tally
	var ended error
	answered := func() bool {
		t, ended = r.tally(), r.err
		return ended != nil || t.pending == 0
	}
	if err := r.await(ctx, func() bool { return answered() || t.accepted > 0 }); err != nil {
		return err
	}
	if ended == nil && t.pending > 0 {
		ctx, cancel := context.WithTimeout(ctx, stragglerWait)
		defer cancel()
		_ = r.await(ctx, answered) // the stragglers get it when they can
		return ended
	}
	if ended == nil && t.accepted == 0 {
		return t.refusal
	}
	return ended
}

// Wait waits until some registrar holds the present state or, with none in reach, the mirror does.
func (r *Registration) Wait(ctx context.Context) error {
	held := func() bool {
		return r.err != nil || r.tally().accepted > 0 || r.mirrored && len(r.joiner.sessions) == 0
	}
	if err := r.await(ctx, held); err != nil {
		return err
	}
	return r.Err()
}

// Explain gives the words that watchers get when the registration ends. It does nothing once that has happened.
func (r *Registration) Explain(detail string) {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	if r.err == nil {
		r.detail = catalog.CleanDetail(detail)
	}
}

// Detail returns the words that Explain or a registrar gave for the end, if any.
func (r *Registration) Detail() string {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	return r.detail
}

// Drop ends the registration. Its leases are cancelled in the background.
func (r *Registration) Drop() { r.drop(remote.ErrClosed) }

// Expire is Drop for an item whose time ran out: registrars report it as expired.
func (r *Registration) Expire() { r.drop(leasing.ErrExpired) }

func (r *Registration) drop(cause error) {
	r.joiner.mu.Lock()
	defer r.joiner.mu.Unlock()
	r.end(cause)
}

// Withdraw is Drop, but waits a short while for registrars to confirm.
func (r *Registration) Withdraw() {
	r.Drop()
	ctx, cancel := context.WithTimeout(r.joiner.ctx, withdrawWait)
	defer cancel()
	r.awaitWithdrawn(ctx)
}

func (r *Registration) awaitWithdrawn(ctx context.Context) {
	// A registrar that does not answer in time lets the lease run out.
	_ = r.await(ctx, func() bool {
		return !slices.ContainsFunc(r.joiner.sessions, func(s *session) bool { return r.statusAt(s) != nil })
	})
}
