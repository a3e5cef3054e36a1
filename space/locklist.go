package space

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/store/wire"
)

// ErrRevoked tells a holder that its lock was freed by [Store.Revoke]. An error that
// matches it also matches leasing.ErrUnknownLease.
var ErrRevoked = wire.ErrRevoked

// LockInfo describes one holder of a lock, or one waiter.
type LockInfo struct {
	// Lock is the lock's name, which for a device is "device:" and its ID. It is empty for one who waits for devices.
	Lock string `json:"lock,omitempty"`
	// State is "held", "booked" (for a time, with no process), "revoked" (with its lease
	// yet to end) or "waiting". Revoke may also return "free".
	State string `json:"state"`
	// Name is what was given to [As].
	Name string `json:"name"`
	// Host and Since are empty for what a program or a store of the first release granted.
	Host  string    `json:"host"`
	Since time.Time `json:"since,omitzero"`
	// Until is when a booked or revoked lock will be free, if ever. Dates are the store leader's.
	Until time.Time `json:"until,omitzero"`
	// Token is a holder's fencing token. The devices of one reservation share it.
	Token uint64 `json:"token,omitempty"`
	// Place is a waiter's, from 1.
	Place      int       `json:"place,omitempty"`
	Device     uuid.UUID `json:"device,omitzero"`
	DeviceName string    `json:"device_name,omitempty"`
	// Wants describes each device that a waiter asks for.
	Wants     []string `json:"wants,omitempty"`
	RevokedBy string   `json:"revoked_by,omitempty"`
}

// Locks lists the holders and waiters of the locks whose names start with prefix: by lock, the
// holder first. Those who wait for devices come last. It leaves out what the ACL hides.
func (s *Store) Locks(ctx context.Context, prefix string) ([]LockInfo, error) {
	reply, err := s.rows().First().Query(ctx, wire.Op{Kind: wire.Locks, Name: prefix})
	return collect.Map(reply.More().Locks, func(row wire.LockInfo) LockInfo { return LockInfo(row) }), wire.ExplainUpgrade(err, "listing locks")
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
		return LockInfo(rows[0]), nil
	}
	return LockInfo{}, wire.ExplainUpgrade(err, "unlocking by force")
}
