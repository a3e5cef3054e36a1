package endtoend

import (
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
)

func TestACLLimitsReservationsAndForce(t *testing.T) {
	runLocked(t, func(t *testing.T, s *lockedSite) {
		s.useCA("bench register scope\n* lookup scope\nalice,bob take lock:device:*\nops admin lock:*")
		s.server("hub")
		alice, bob, eve, ops := s.node("alice"), s.node("bob"), s.node("eve"), s.node("ops")
		ctx, scope := t.Context(), s.offer(s.node("bench"), "scope")
		request := reserve.Request{Devices: []lookup.Template{lookup.Type("scope")}}
		revocation := space.Revocation{Lock: "device:" + scope.ID().String()}
		s.denied(failure(reserve.Acquire(ctx, eve, request)), `take "lock:device:`)

		reservation, err := reserve.Acquire(ctx, alice, request)
		s.ok(err)
		s.ok(failure(reservation.Book(ctx, time.Minute)))
		if rows, err := eve.Store().Locks(ctx, ""); len(rows) > 0 || err != nil {
			t.Errorf("eve sees %v, %v", rows, err)
		}
		if rows, err := bob.Store().Locks(ctx, ""); len(rows) != 1 || err != nil {
			t.Errorf("bob sees %v, %v", rows, err)
		}
		s.denied(failure(reserve.Free(ctx, eve, nil)), "hides some reservations")
		s.denied(failure(eve.Store().Revoke(ctx, revocation)), `take "lock:device:`)
		s.denied(failure(bob.Store().Revoke(ctx, revocation)), `admin "lock:device:`)
		s.denied(failure(reserve.Extend(ctx, bob, revocation.Lock, time.Second)), `admin "lock:device:`)
		s.ok(failure(reserve.Extend(ctx, alice, revocation.Lock, time.Hour)))
		s.ok(failure(alice.Store().Revoke(ctx, revocation)))

		reservation, err = reserve.TryAcquire(ctx, bob, request)
		s.ok(err)
		s.ok(failure(ops.Store().Revoke(ctx, revocation)))
		if <-reservation.Done(); !strings.Contains(reservation.Err().Error(), "by ops") {
			t.Error(reservation.Err())
		}
	})
}
