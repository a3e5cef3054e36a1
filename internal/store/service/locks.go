package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/wire"
)

// lockPrefix starts a lock's name in the ACL.
const lockPrefix = "lock:"

// allowLock checks the ACL for an operation that gets or frees locks. It writes into op who
// the caller is, and what it may do that only the machine can judge.
func allowLock(ctx context.Context, op *wire.Op) error {
	caller := secure.CallerFrom(ctx)
	if !caller.Limited() {
		return nil
	}
	op.Locks = cmp.Or(op.Locks, new(wire.LockRequest))
	op.Locks.Identity = caller.Name
	switch op.Kind {
	case wire.Reserve, wire.Amend:
		return narrowWants(ctx, op.Locks.Wants)
	case wire.Revoke, wire.Book:
		if op.Kind == wire.Revoke {
			op.Label += " by " + caller.Name
		}
		if op.Locks.OwnOnly = !caller.May(secure.Admin, lockPrefix+op.Name); op.Name == "" || !op.Locks.OwnOnly {
			return nil
		}
	}
	return secure.Allow(ctx, secure.Take, lockPrefix+op.Name)
}

// narrowWants drops the candidates that the caller may not take, and fails if those are all that a want has.
func narrowWants(ctx context.Context, wants []wire.Want) error {
	caller := secure.CallerFrom(ctx)
	for i, want := range wants {
		wants[i].Candidates = slices.DeleteFunc(slices.Clone(want.Candidates), func(d wire.Device) bool {
			return !caller.May(secure.Take, lockPrefix+wire.DeviceLock(d.ID))
		})
		if len(want.Candidates) > 0 && len(wants[i].Candidates) == 0 {
			return secure.Allow(ctx, secure.Take, lockPrefix+wire.DeviceLock(want.Candidates[0].ID))
		}
	}
	return nil
}

// hideLocks drops the rows of the locks that the caller may neither read nor take, and counts them.
func hideLocks(caller *secure.Caller, reply *wire.Reply) {
	reply.Rest.Locks = slices.DeleteFunc(reply.Rest.Locks, func(row wire.LockInfo) bool {
		name := lockPrefix + cmp.Or(row.Lock, wire.DevicePrefix)
		hidden := !caller.May(secure.Read, name) && !caller.May(secure.Take, name)
		if hidden {
			reply.Number++
		}
		return hidden
	})
}
