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

// A session holds the registrations at one registrar, for the life of one connection.
// It has one call in flight at a time, so states arrive in order, and those that
// queue up meanwhile travel together.
type session struct {
	joiner    *Joiner
	registrar discovery.Registrar
	route     remote.Route
	renewer   *leasing.Renewer
	wake      wake.Signal

	statuses map[*Registration]*status
	queue    []*Registration // each at most once
	refused  map[*Registration]struct{}
}

// A status is what one registrar knows of one registration.
type status struct {
	queued   bool
	held     *leasing.Held
	answered catalog.Stamp // zero after the lease was lost
	refusal  error
}

// A batch is the work of one round.
type batch struct {
	registrations []*Registration
	stamps        []catalog.Stamp
	requests      []catalog.Registration
	ended         []*Registration
	cancels       []leasing.ID
	explained     []catalog.Withdrawal
	expiries      []leasing.Lease
}

func newSession(j *Joiner, registrar discovery.Registrar) *session {
	route := registrar.Conn.Service(catalog.Service)
	return &session{
		joiner: j, registrar: registrar, route: route, wake: wake.NewSignal(),
		renewer:  leasing.NewRenewer(j.ctx, leasing.Client{Target: route}),
		statuses: map[*Registration]*status{}, refused: map[*Registration]struct{}{},
	}
}

func (s *session) enqueue(r *Registration) {
	current := s.statuses[r]
	if current == nil {
		if r.err != nil {
			return
		}
		current = &status{}
		s.statuses[r] = current
	}
	if !current.queued {
		current.queued = true
		s.queue = append(s.queue, r)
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
	for _, r := range s.queue {
		if size > maxBatchBytes || taken == catalog.MaxBatch {
			s.enqueue(r) // wakes the next round
			break
		}
		taken++
		current := s.statuses[r]
		if current == nil {
			continue
		}
		current.queued = false
		if r.err != nil {
			b.addEnded(r, current.held)
			continue
		}
		size += len(r.encoded)
		b.registrations, b.stamps = append(b.registrations, r), append(b.stamps, r.record.Stamp)
		b.requests = append(b.requests, catalog.Registration{
			Record: r.encoded, Owner: r.config.Owner.Owner(s.registrar.ID, r.record.ID), Host: s.joiner.host, Term: r.config.Term,
		})
	}
	clear(s.queue[:taken])
	s.queue = s.queue[taken:]
	return b
}

func (b *batch) addEnded(r *Registration, held *leasing.Held) {
	b.ended = append(b.ended, r)
	if held == nil {
		return
	}
	held.Release()
	switch {
	case errors.Is(r.err, leasing.ErrExpired):
		b.expiries = append(b.expiries, leasing.Lease{ID: held.ID(), Term: time.Nanosecond})
	case r.detail != "":
		b.explained = append(b.explained, catalog.Withdrawal{Lease: held.ID(), Detail: r.detail})
	default:
		b.cancels = append(b.cancels, held.ID())
	}
}

func (s *session) withdraw(b batch) {
	if len(b.ended) == 0 {
		return
	}
	if len(b.explained) > 0 {
		// A registrar that is too old for details takes a plain cancellation.
		if _, err := remote.Call[struct{}](s.joiner.ctx, s.route, catalog.MethodWithdraw, b.explained); err != nil {
			for _, w := range b.explained {
				b.cancels = append(b.cancels, w.Lease)
			}
		}
	}
	// If either fails, the leases run out all the same.
	leases := leasing.Client{Target: s.route}
	_, _ = leases.Cancel(s.joiner.ctx, b.cancels...)
	_, _ = leases.Renew(s.joiner.ctx, b.expiries...)
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for _, r := range b.ended {
		delete(s.statuses, r)
		delete(s.refused, r)
		r.changed.Notify()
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
	for i, r := range b.registrations {
		var grant catalog.Grant
		refusal := err
		if err == nil {
			grant, refusal = grants[i], grants[i].Err()
		}
		current := s.statuses[r]
		if refusal == nil {
			s.keep(r, current, grant.Lease, sent)
		} else {
			anyRefused = true
			s.refused[r] = struct{}{}
			if current.refusal == nil && !errors.Is(refusal, catalog.ErrSuperseded) {
				s.joiner.options.Logger.Warn("a registrar refused an item", "registrar", s.registrar.Addr, "id", r.record.ID, "err", refusal)
			}
		}
		current.answered, current.refusal = b.stamps[i], refusal
		r.handleAnswer(b.stamps[i], grant, refusal)
	}
	return anyRefused
}

func (s *session) keep(r *Registration, current *status, lease leasing.Lease, sent time.Time) {
	if current.held != nil && current.held.ID() != lease.ID {
		current.held.Release()
	}
	delete(s.refused, r)
	current.held = s.renewer.Keep(lease, leasing.KeepConfig{Since: sent, OnEnd: func(error) {
		s.joiner.mu.Lock()
		defer s.joiner.mu.Unlock()
		current.answered = catalog.Stamp{}
		s.enqueue(r)
	}})
}

func (s *session) requeueRefused() {
	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for r := range s.refused {
		s.enqueue(r)
	}
	clear(s.refused)
}
