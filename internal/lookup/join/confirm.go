package join

import (
	"context"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

// Confirm sends the present state again, which changes nothing at a registrar that holds it, and then is [Registration.Flush].
func (r *Registration) Confirm(ctx context.Context) error {
	r.joiner.mu.Lock()
	for _, s := range r.joiner.sessions {
		if status := r.statusAt(s); status != nil && r.err == nil {
			status.answered = catalog.Stamp{}
			s.enqueue(r)
		}
	}
	r.joiner.mu.Unlock()
	return r.Flush(ctx)
}
