package join

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	maxBatchBytes = 256 << 10
	// These bound the batches that are in flight together.
	maxBatches     = 256
	maxWindowBytes = 2 << 20
	// retryPause is the wait before asking a registrar again for what it refused.
	retryPause = 2 * time.Second
)

// A session holds the registrations at one registrar, for the life of one connection.
// It sends what has queued up as one batch, without waiting for earlier answers. The
// registrar runs a connection's batches in order, so each item's states arrive in order.
type session struct {
	joiner    *Joiner
	registrar discovery.Registrar
	route     remote.Route
	renewer   *leasing.Renewer
	wake      wake.Signal // there is more to send, or an answer has come

	queue   []*status // each at most once
	refused map[*status]struct{}
	// leaving lists, by item, the ended registrations that the registrar may still hold.
	// A later one of the same item is parked until they are gone, or it could be cancelled with them.
	leaving     map[uuid.UUID][]*status
	parked      []*status // which count as queued
	withdrawals int       // in flight

	// Only run uses these.
	batches     []batch // in flight, oldest first
	bytes       int     // of those together
	window      flow.Window
	requests    []catalog.Registration // scratch
	withdrawing sync.WaitGroup
	following   bool // evictions
}

// A status is what one registrar knows of one registration.
type status struct {
	registration *Registration
	session      *session
	next         *status // the registration's status at another registrar

	queued, leaving bool
	unanswered      int32 // states in flight
	held            *leasing.Held
	answered        catalog.Stamp // zero after the lease was lost
	refusal         error
}

// A batch is one call that registers items.
type batch struct {
	pending *remote.Pending[[]catalog.Grant]
	sent    time.Time
	states  []sentState
	bytes   int
}

type sentState struct {
	status *status
	stamp  catalog.Stamp
}

func newSession(j *Joiner, registrar discovery.Registrar) *session {
	route := registrar.Conn.Service(catalog.Service)
	return &session{
		joiner: j, registrar: registrar, route: route, wake: wake.NewSignal(),
		renewer: leasing.NewRenewer(j.ctx, leasing.Client{Target: route}),
		refused: map[*status]struct{}{}, leaving: map[uuid.UUID][]*status{},
	}
}

// statusAt returns nil if the registrar knows nothing of r, and is not about to.
func (r *Registration) statusAt(s *session) *status {
	at := r.statuses
	for at != nil && at.session != s {
		at = at.next
	}
	return at
}

// forgetAt drops r's status at a registrar, and tells those who wait.
func (r *Registration) forgetAt(s *session) {
	for link := &r.statuses; *link != nil; link = &(*link).next {
		if (*link).session == s {
			*link = (*link).next
			break
		}
	}
	r.changed.Notify()
}

func (s *session) enqueue(r *Registration) {
	current := r.statusAt(s)
	if current == nil {
		if r.err != nil {
			return
		}
		current = &status{registration: r, session: s, next: r.statuses}
		r.statuses = current
	}
	if r.err != nil {
		if current.leaving {
			return
		}
		current.leaving = true
		s.leaving[r.record.ID] = append(s.leaving[r.record.ID], current)
	}
	s.push(current)
}

func (s *session) push(current *status) {
	if !current.queued {
		current.queued = true
		s.queue = append(s.queue, current)
	}
	s.wake.Notify()
}

func (s *session) run() {
	defer s.joiner.sessionEnded(s)
	defer s.renewer.Close()
	defer s.withdrawing.Wait()
	ctx, conn := s.joiner.ctx, s.registrar.Conn
	if onConnect := s.joiner.options.OnConnect; onConnect != nil {
		onConnect()
	}
	var retry <-chan time.Time
	for ctx.Err() == nil && conn.Err() == nil {
		if anyRefused := s.collect(); anyRefused && retry == nil {
			retry = time.After(retryPause)
		}
		if len(s.batches) > 0 {
			runtime.Gosched() // The caller that woke this loop is seldom the only one about to register.
		}
		if len(s.batches) < maxBatches && s.bytes < s.window.Size(maxBatchBytes, maxWindowBytes, time.Now()) {
			s.send()
		}
		select {
		case <-s.wake:
		case <-retry:
			retry = nil
			s.requeueRefused()
		case <-conn.Done():
		case <-ctx.Done():
		}
	}
}

// send starts what is at the head of the queue.
func (s *session) send() {
	b, w := s.takeQueued()
	if len(w.ended) > 0 {
		s.withdrawing.Go(func() { s.withdraw(w) })
	}
	if len(b.states) == 0 {
		return
	}
	b.sent = time.Now()
	b.pending = remote.Start[[]catalog.Grant](s.joiner.ctx, s.route, catalog.MethodRegister, &s.requests, flow.Sender{Work: s.wake})
	clear(s.requests)
	s.requests, s.batches, s.bytes = s.requests[:0], append(s.batches, b), s.bytes+b.bytes
}

// takeQueued fills s.requests for the batch that it returns.
func (s *session) takeQueued() (b batch, w withdrawal) {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	if s.withdrawals >= maxBatches {
		return b, w
	}
	b.states = make([]sentState, 0, min(len(s.queue), catalog.MaxBatch))
	taken := 0
	for _, current := range s.queue {
		if b.bytes > maxBatchBytes || taken == catalog.MaxBatch {
			s.wake.Notify()
			break
		}
		taken++
		r := current.registration
		switch {
		case current.leaving && current.unanswered > 0: // The answer brings the lease to cancel.
			current.queued = false
		case current.leaving: // It stays marked as queued, so that it is withdrawn only once.
			w.add(current)
		case len(s.leaving[r.record.ID]) > 0:
			s.parked = append(s.parked, current)
		default:
			current.queued = false
			current.unanswered++
			b.states, b.bytes = append(b.states, sentState{current, r.record.Stamp}), b.bytes+len(r.encoded)
			s.requests = append(s.requests, catalog.Registration{
				Record: r.encoded, Owner: r.owner.Owner(s.registrar.ID, r.record.ID), Host: s.joiner.host, Term: r.term,
			})
		}
	}
	if clear(s.queue[:taken]); taken == len(s.queue) && taken < catalog.MaxBatch {
		s.queue = s.queue[:0]
	} else {
		s.queue = s.queue[taken:]
	}
	if len(w.ended) > 0 {
		s.withdrawals++
	}
	return b, w
}

// collect takes the answers that have come, in order.
func (s *session) collect() (anyRefused bool) {
	n := 0
	for ; n < len(s.batches); n++ {
		b := &s.batches[n]
		grants, ended, err := b.pending.Poll()
		if !ended || s.joiner.ctx.Err() != nil || err != nil && s.registrar.Conn.Err() != nil {
			break
		}
		if err == nil && len(grants) != len(b.states) {
			err = fault.Invalidf("the registrar answered for %d items out of %d", len(grants), len(b.states))
		}
		anyRefused = s.settle(b, grants, err) || anyRefused
		if !s.following {
			s.following = true
			s.joiner.running.Go(s.followEvictions)
		}
		s.bytes -= b.bytes
		s.window.Add(b.bytes, time.Now())
	}
	s.batches = slices.Delete(s.batches, 0, n)
	return anyRefused
}

func (s *session) settle(b *batch, grants []catalog.Grant, err error) (anyRefused bool) {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for i, sent := range b.states {
		var grant catalog.Grant
		refusal := err
		if err == nil {
			grant, refusal = grants[i], grants[i].Err()
		}
		current, r := sent.status, sent.status.registration
		if refusal == nil {
			s.keep(current, grant.Lease, b.sent)
		} else {
			anyRefused = true
			s.refused[current] = struct{}{}
			if current.refusal == nil && !fault.IsAny(refusal, catalog.ErrSuperseded, catalog.ErrDeregistered) {
				s.joiner.options.Logger.Warn("a registrar refused an item", "registrar", s.registrar.Addr, "id", r.record.ID, "err", refusal)
			}
		}
		current.answered, current.refusal = sent.stamp, refusal
		if current.unanswered--; current.leaving {
			s.push(current)
		}
		r.handleAnswer(sent.stamp, grant, refusal)
	}
	return anyRefused
}

func (s *session) keep(current *status, lease leasing.Lease, sent time.Time) {
	if current.held != nil && current.held.ID() != lease.ID {
		current.held.Release()
	}
	delete(s.refused, current)
	current.held = s.renewer.Keep(lease, leasing.KeepConfig{Since: sent, OnEnd: current.leaseLost})
}

func (current *status) leaseLost(error) {
	s := current.session
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	current.answered = catalog.Stamp{}
	s.push(current)
}

func (s *session) requeueRefused() {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for current := range s.refused {
		s.push(current)
	}
	clear(s.refused)
}
