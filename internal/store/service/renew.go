package service

import (
	"context"
	"time"

	"github.com/djinn/djinn/leasing"
)

// Renew is the method that renews leases, for a host that adds rules of its own.
// It returns each one's term, or 0 for a lease that has ended.
func (s *Service) Renew(ctx context.Context, leases []leasing.Lease) ([]time.Duration, error) {
	return s.renew(ctx, leases)
}
