package join

import (
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

// followEvictions ends each registration as soon as the registrar says that it was deregistered.
// If the stream fails, as at a registrar that is too old for it, the next renewal tells.
func (s *session) followEvictions() {
	for evictions, err := range remote.Stream[[]catalog.Eviction](s.joiner.ctx, s.route, catalog.MethodEvictions, nil) {
		if err != nil {
			return
		}
		for _, e := range evictions {
			s.joiner.evict(e)
		}
	}
}

func (j *Joiner) evict(e catalog.Eviction) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, r := range j.registrations {
		if r.record.ID == e.ID && r.record.Stamp.SameIncarnation(e.Stamp) {
			// The withdrawal may reach another registrar ahead of the deregistration, and must give the same cause.
			r.detail = catalog.CleanDetail(e.Detail)
			r.fail(fault.Errorf(fault.ErrDenied, "%w", fault.Errorf(catalog.ErrDeregistered, "the item was %s", r.detail)))
			return
		}
	}
}
