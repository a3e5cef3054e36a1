package service

import "context"

// logDate tells the machine the date when this member starts to lead, so that delays count the outage
// and bookings show when they really end. If that fails, the next command does it.
func (s *Service) logDate(ctx context.Context) {
	if s.log.Barrier(ctx) == nil && (s.machine.HasDelays() || s.machine.HasBookings()) {
		_, _ = s.propose(ctx, command{}) // The machine notes the date, and then refuses a command with no step.
	}
}
