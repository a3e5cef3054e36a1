package service

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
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
