package join

import (
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// A withdrawal ends the leases of some registrations at one registrar.
type withdrawal struct {
	ended     []*status
	cancels   []leasing.ID
	explained []catalog.Withdrawal
	expiries  []leasing.Lease
}

func (w *withdrawal) add(current *status) {
	w.ended = append(w.ended, current)
	r, held := current.registration, current.held
	if held == nil {
		return
	}
	held.Release()
	switch {
	case errors.Is(r.err, leasing.ErrExpired):
		w.expiries = append(w.expiries, leasing.Lease{ID: held.ID(), Term: time.Nanosecond})
	case r.detail != "":
		w.explained = append(w.explained, catalog.Withdrawal{Lease: held.ID(), Detail: r.detail})
	default:
		w.cancels = append(w.cancels, held.ID())
	}
}

// withdraw runs beside the session, so that other items do not wait for its answers.
func (s *session) withdraw(w withdrawal) {
	if len(w.explained) > 0 {
		// A registrar that is too old for details takes a plain cancellation.
		if _, err := remote.Call[struct{}](s.joiner.ctx, s.route, catalog.MethodWithdraw, w.explained); err != nil {
			for _, explained := range w.explained {
				w.cancels = append(w.cancels, explained.Lease)
			}
		}
	}
	// If either fails, the leases run out all the same.
	leases := leasing.Client{Target: s.route}
	_, _ = leases.Cancel(s.joiner.ctx, w.cancels...)
	_, _ = leases.Renew(s.joiner.ctx, w.expiries...)

	s.joiner.mu.Lock()
	defer s.joiner.mu.Unlock()
	for _, gone := range w.ended {
		id := gone.registration.record.ID
		if s.leaving[id] = slices.DeleteFunc(s.leaving[id], func(other *status) bool { return other == gone }); len(s.leaving[id]) == 0 {
			delete(s.leaving, id)
		}
		delete(s.refused, gone)
		gone.registration.forgetAt(s)
	}
	s.queue, s.parked = append(s.queue, s.parked...), nil
	s.withdrawals--
	if len(s.queue) > 0 {
		s.wake.Notify()
	}
}
