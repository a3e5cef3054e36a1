package service

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// search does one round of a search that is too long for the log, and logs what it finds.
func (s *Service) search(ctx context.Context, round uint64) {
	found := s.machine.Search(ctx, round)
	if found == nil {
		return
	}
	for range backoff.Attempts(ctx, time.Millisecond, time.Second) {
		if _, err := s.propose(ctx, command{Found: found}); err == nil {
			return
		}
	}
}

// sift tests the tuples of a batch against a crowd of waiters, so that the log need not.
// It renews the batch's session meanwhile, since its later batches wait behind this one.
func (s *Service) sift(ctx context.Context, encoded codec.Raw) *machine.Sifting {
	if !s.machine.Crowded() {
		return nil
	}
	b, err := codec.Decode[wire.Batch[wire.Op]](encoded)
	if leading, _ := s.log.Leading(); err != nil || !leading {
		return nil // Proposing it gives the error.
	}
	renewed := time.Now()
	return s.machine.Sift(ctx, b.Ops, func() {
		if time.Since(renewed) > wire.SessionTerm/5 {
			// If the session has ended, the batch's answer says so.
			_, _ = s.propose(ctx, command{Renew: []leasing.Lease{{ID: b.Session, Term: wire.SessionTerm}}})
			renewed = time.Now()
		}
	})
}
