package join

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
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

// Config describes one entry.
type Config struct {
	// Record with no counter starts a new incarnation. One that has a counter is
	// a copy of what a registrar holds: it is never raised, and outlasts denials.
	Record catalog.Record
	Owner  *statedir.Identity
	Term   time.Duration
	// OnEnd runs once, on a goroutine of the Joiner, if registrars end the entry.
	OnEnd func(cause error)
}

// An Entry is one item being held.
type Entry struct {
	joiner *Joiner
	config Config
	done   chan struct{}

	record   catalog.Record
	encoded  codec.Raw
	copied   bool
	starting bool           // no full round of answers has come yet
	changed  wake.Broadcast // when a registrar answers
	err      error
}

// NewStamp returns the stamp of a new incarnation. Starting the counter from
// the clock makes a restarted holder the newer one without asking anybody.
func NewStamp(ctx context.Context) catalog.Stamp {
	return catalog.Stamp{Counter: uint64(max(network.From(ctx).WallClock().UnixMilli(), 1)), Nonce: rand.Uint64()}
}

// Add starts to hold a record, and does not wait.
func (j *Joiner) Add(config Config) (*Entry, error) {
	e := &Entry{joiner: j, config: config, record: config.Record, done: make(chan struct{})}
	if e.copied = e.record.Stamp.Counter != 0; !e.copied {
		e.record.Stamp, e.starting = NewStamp(j.ctx), true
	}
	var err error
	if e.encoded, err = e.record.Encode(); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return nil, remote.ErrClosed
	}
	j.followFinder()
	j.entries[e] = struct{}{}
	e.spread()
	return e, nil
}

func (e *Entry) spread() {
	for _, s := range e.joiner.sessions {
		s.enqueue(e)
	}
}

// Item returns the present state. Callers must not modify its slices.
func (e *Entry) Item() catalog.Item {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	return e.record.Item
}

// Set replaces the item, and does not wait.
func (e *Entry) Set(item catalog.Item) error {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	if e.err != nil || item.Equal(&e.record.Item) {
		return e.err
	}
	next := e.record
	next.Item = item
	next.Stamp.Version++
	return e.replace(next)
}

// Copy replaces a copied record with a later one, and does not wait.
func (e *Entry) Copy(record catalog.Record) error {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	if e.err != nil {
		return e.err
	}
	return e.replace(record)
}

func (e *Entry) replace(next catalog.Record) error {
	encoded, err := next.Encode()
	if err != nil {
		return err
	}
	e.record, e.encoded = next, encoded
	e.spread()
	return nil
}

// Done is closed when the entry is no longer held.
func (e *Entry) Done() <-chan struct{} { return e.done }

// Err says why the entry is no longer held, and is nil until then.
func (e *Entry) Err() error {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	return e.err
}

// A tally sums up what the registrars in reach have said of the present state.
type tally struct {
	accepted, pending int
	refusal           error
	allDenied         bool
}

func (e *Entry) tally() tally {
	t := tally{allDenied: len(e.joiner.sessions) > 0}
	for _, s := range e.joiner.sessions {
		slot := s.slots[e]
		switch {
		case slot == nil || slot.answered != e.record.Stamp:
			t.pending++
			t.allDenied = false
		case slot.refusal == nil:
			t.accepted++
			t.allDenied = false
		default:
			t.refusal = slot.refusal
			t.allDenied = t.allDenied && isAny(slot.refusal, remote.ErrDenied, remote.ErrInvalid)
		}
	}
	return t
}

// judge draws the consequences of a registrar's answer for the state stamped sent.
func (e *Entry) judge(sent catalog.Stamp, grant catalog.Grant, refusal error) {
	defer e.changed.Notify()
	switch {
	case e.err != nil || !sent.SameIncarnation(e.record.Stamp):
	case errors.Is(refusal, catalog.ErrSuperseded) && e.starting && grant.Counter+1 > sent.Counter:
		next := e.record
		next.Stamp.Counter = grant.Counter + 1
		if err := e.replace(next); err != nil {
			e.fail(err)
		}
	case isAny(refusal, catalog.ErrSuperseded, catalog.ErrDeregistered):
		e.fail(refusal)
	default:
		t := e.tally()
		e.starting = e.starting && t.pending > 0
		if t.allDenied && !e.copied {
			e.fail(t.refusal)
		}
	}
}

func (e *Entry) fail(cause error) {
	e.end(cause)
	if onEnd := e.config.OnEnd; onEnd != nil {
		e.joiner.running.Go(func() { onEnd(cause) })
	}
}

func (e *Entry) end(cause error) {
	if e.err != nil {
		return
	}
	e.err = cause
	close(e.done)
	delete(e.joiner.entries, e)
	e.spread()
	e.changed.Notify()
}

// await waits until ready, which runs under the mutex, says so.
func (e *Entry) await(ctx context.Context, ready func() bool) error {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	for e.joiner.followFinder(); !ready(); e.joiner.followFinder() {
		if err := e.changed.Wait(ctx, &e.joiner.mu); err != nil {
			return err
		}
	}
	return nil
}

// Flush waits for the registrars in reach, if any, to answer for the present
// state. It fails if the entry has ended, or if they all refuse.
func (e *Entry) Flush(ctx context.Context) error {
	var t tally
	var ended error
	answered := func() bool {
		t, ended = e.tally(), e.err
		return ended != nil || t.pending == 0
	}
	if err := e.await(ctx, func() bool { return answered() || t.accepted > 0 }); err != nil {
		return err
	}
	if ended == nil && t.pending > 0 {
		ctx, cancel := context.WithTimeout(ctx, stragglerWait)
		defer cancel()
		_ = e.await(ctx, answered) // the stragglers get it when they can
		return ended
	}
	if ended == nil && t.accepted == 0 {
		return t.refusal
	}
	return ended
}

// Wait waits until some registrar holds the present state.
func (e *Entry) Wait(ctx context.Context) error {
	if err := e.await(ctx, func() bool { return e.err != nil || e.tally().accepted > 0 }); err != nil {
		return err
	}
	return e.Err()
}

// Drop ends the entry. Its leases are cancelled in the background.
func (e *Entry) Drop() { e.drop(remote.ErrClosed) }

// Expire is Drop for an item whose time ran out: registrars report it as expired.
func (e *Entry) Expire() { e.drop(leasing.ErrExpired) }

func (e *Entry) drop(cause error) {
	e.joiner.mu.Lock()
	defer e.joiner.mu.Unlock()
	e.end(cause)
}

// Withdraw is Drop, but waits a short while for registrars to confirm.
func (e *Entry) Withdraw() {
	e.Drop()
	ctx, cancel := context.WithTimeout(e.joiner.ctx, withdrawWait)
	defer cancel()
	e.awaitWithdrawn(ctx)
}

func (e *Entry) awaitWithdrawn(ctx context.Context) {
	// A registrar that does not answer in time lets the lease run out.
	_ = e.await(ctx, func() bool {
		return !slices.ContainsFunc(e.joiner.sessions, func(s *session) bool { return s.slots[e] != nil })
	})
}
