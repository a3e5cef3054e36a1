package space

import (
	"context"

	"github.com/djinn/djinn/internal/store/wire"
)

// ErrRevoked tells a holder that its lock was freed by [Store.Revoke]. An error that
// matches it also matches leasing.ErrUnknownLease.
var ErrRevoked = wire.ErrRevoked

// LockInfo describes one holder of a lock, or one waiter. Its fields are:
//
//	Lock       string    // for a device "device:" and its ID; empty for one who waits for devices
//	State      string    // "held", "booked", "revoked" (its lease has yet to end), "waiting", or from Revoke "free"
//	Name       string    // what was given to As
//	Host       string    // empty, like Since, for what a program or a store of the first release granted
//	Since      time.Time // dates are the store leader's
//	Until      time.Time // when a booked or revoked lock will be free, if ever
//	Token      uint64    // a holder's fencing token, which the devices of one reservation share
//	Place      int       // a waiter's, from 1
//	Device     uuid.UUID
//	DeviceName string
//	Wants      []string  // each device that a waiter asks for
//	RevokedBy  string
type LockInfo = wire.LockInfo

// Locks lists the holders and waiters of the locks whose names start with prefix: by lock, the
// holder first. Those who wait for devices come last. It leaves out what the ACL hides.
func (s *Store) Locks(ctx context.Context, prefix string) ([]LockInfo, error) {
	reply, err := s.rows().First().Query(ctx, wire.Op{Kind: wire.Locks, Name: prefix})
	return reply.More().Locks, wire.ExplainUpgrade(err, "listing locks")
}

// A Revocation says which lock to free by force, and how.
type Revocation struct {
	Lock string
	// Token, unless it is 0, spares any holder but the one that has it.
	Token uint64
	// Now frees the lock without waiting for the holder, which may go on using it. Then only the fencing token protects.
	Now bool
}

// Revoke frees a lock by force, with all the other devices of its reservation, and describes the holder.
// The holder sees Done close. The lock passes on when the holder unlocks it or its lease ends, and
// a booking ends at once. With no such holder, Revoke fails with [ErrNoMatch].
func (s *Store) Revoke(ctx context.Context, r Revocation) (LockInfo, error) {
	reply, err := s.rows().First().Do(ctx, wire.Op{
		Kind: wire.Revoke, Name: r.Lock, After: r.Token, Label: s.rows().First().Hostname(ctx), Locks: &wire.LockRequest{Now: r.Now},
	})
	if rows := reply.More().Locks; len(rows) > 0 {
		return rows[0], nil
	}
	return LockInfo{}, wire.ExplainUpgrade(err, "unlocking by force")
}
