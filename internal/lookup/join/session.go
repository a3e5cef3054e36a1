package join

import (
	"errors"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	maxBatchBytes = 256 << 10
	// retryPause is the wait before asking a registrar again for what it refused.
	retryPause = 2 * time.Second
)

// A session holds the entries at one registrar, for the life of one connection.
// It has one call in flight at a time, so states arrive in order, and those that
// queue up meanwhile travel together.
type session struct {
	joiner    *Joiner
	registrar discovery.Registrar
	route     remote.Route
	renewer   *leasing.Renewer
	wake      wake.Signal

	slots   map[*Entry]*slot
	queue   []*Entry // each at most once
	refused map[*Entry]struct{}
}

// A slot is what one registrar knows of one entry.
type slot struct {
	queued   bool
	held     *leasing.Held
	answered catalog.Stamp // zero after the lease was lost
	refusal  error
}

// A batch is the work of one round.
type batch struct {
	entries  []*Entry
	stamps   []catalog.Stamp
	requests []catalog.Registration
	ended    []*Entry
	cancels  []leasing.ID
	expiries []leasing.Lease
}

func newSession(j *Joiner, registrar discovery.Registrar) *session {
	route := registrar.Conn.Service(catalog.Service)
	return &session{
		joiner: j, registrar: registrar, route: route, wake: wake.NewSignal(),
		renewer: leasing.NewRenewer(j.ctx, leasing.Client{Target: route}),
		slots:   map[*Entry]*slot{}, refused: map[*Entry]struct{}{},
	}
}

func (s *session) enqueue(e *Entry) {
	current := s.slots[e]
	if current == nil {
		if e.err != nil {
			return
		}
		current = &slot{}
		s.slots[e] = current
	}
	if !current.queued {
		current.queued = true
		s.queue = append(s.queue, e)
	}
	s.wake.Notify()
}

func (s *session) run() {
	defer s.joiner.sessionEnded(s)
	defer s.renewer.Close()
	ctx, conn := s.joiner.ctx, s.registrar.Conn
	if onConnect := s.joiner.options.OnConnect; onConnect != nil {
		onConnect()
	}
	var retry <-chan time.Time
	for ctx.Err() == nil && conn.Err() == nil {
		b := s.nextBatch()
		s.withdraw(b)
		if anyRefused := s.register(b); anyRefused && retry == nil {
			retry = time.After(retryPause)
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

func (s *session) nextBatch() (b batch) {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	size, taken := 0, 0
	for _, e := range s.queue {
		if size > maxBatchBytes || taken == catalog.MaxBatch {
			s.enqueue(e) // wakes the next round
			break
		}
		taken++
		current := s.slots[e]
		if current == nil {
			continue
		}
		current.queued = false
		if e.err != nil {
			b.addEnded(e, current.held)
			continue
		}
		size += len(e.encoded)
		b.entries, b.stamps = append(b.entries, e), append(b.stamps, e.record.Stamp)
		b.requests = append(b.requests, catalog.Registration{
			Record: e.encoded, Owner: e.config.Owner.Owner(s.registrar.ID, e.record.ID), Host: s.joiner.host, Term: e.config.Term,
		})
	}
	clear(s.queue[:taken])
	s.queue = s.queue[taken:]
	return b
}

func (b *batch) addEnded(e *Entry, held *leasing.Held) {
	b.ended = append(b.ended, e)
	if held == nil {
		return
	}
	held.Release()
	if errors.Is(e.err, leasing.ErrExpired) {
		b.expiries = append(b.expiries, leasing.Lease{ID: held.ID(), Term: time.Nanosecond})
	} else {
		b.cancels = append(b.cancels, held.ID())
	}
}

func (s *session) withdraw(b batch) {
	if len(b.ended) == 0 {
		return
	}
	// If either fails, the leases run out all the same.
	leases := leasing.Client{Target: s.route}
	_, _ = leases.Cancel(s.joiner.ctx, b.cancels...)
	_, _ = leases.Renew(s.joiner.ctx, b.expiries...)
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for _, e := range b.ended {
		delete(s.slots, e)
		delete(s.refused, e)
		e.changed.Notify()
	}
}

func (s *session) register(b batch) (anyRefused bool) {
	if len(b.requests) == 0 {
		return false
	}
	sent := time.Now()
	grants, err := remote.Call[[]catalog.Grant](s.joiner.ctx, s.route, catalog.MethodRegister, b.requests)
	if s.joiner.ctx.Err() != nil || err != nil && s.registrar.Conn.Err() != nil {
		return false
	}
	if err == nil && len(grants) != len(b.requests) {
		err = fault.Invalidf("the registrar answered for %d items out of %d", len(grants), len(b.requests))
	}

	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for i, e := range b.entries {
		var grant catalog.Grant
		refusal := err
		if err == nil {
			grant, refusal = grants[i], grants[i].Err()
		}
		current := s.slots[e]
		if refusal == nil {
			s.keep(e, current, grant.Lease, sent)
		} else {
			anyRefused = true
			s.refused[e] = struct{}{}
			if current.refusal == nil && !errors.Is(refusal, catalog.ErrSuperseded) {
				s.joiner.options.Logger.Warn("a registrar refused an item", "registrar", s.registrar.Addr, "id", e.record.ID, "err", refusal)
			}
		}
		current.answered, current.refusal = b.stamps[i], refusal
		e.judge(b.stamps[i], grant, refusal)
	}
	return anyRefused
}

func (s *session) keep(e *Entry, current *slot, lease leasing.Lease, sent time.Time) {
	if current.held != nil && current.held.ID() != lease.ID {
		current.held.Release()
	}
	delete(s.refused, e)
	current.held = s.renewer.Keep(lease, leasing.KeepConfig{Since: sent, OnEnd: func(error) {
		s.joiner.mu.Lock()
		defer s.joiner.mu.Unlock()
		current.answered = catalog.Stamp{}
		s.enqueue(e)
	}})
}

func (s *session) requeueRefused() {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for e := range s.refused {
		s.enqueue(e)
	}
	clear(s.refused)
}
