package machine

import (
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// MaxLockDelay bounds how long a new epoch keeps a lock from everyone.
const MaxLockDelay = time.Minute

// A HeldLock is a lock and its holder.
type HeldLock struct {
	Name, Label string
	Token       uint64
	// Term is the longest lease that the holder, or anyone in line, asked for. For a booking it is what remains.
	Term time.Duration

	booking *holderDetails
}

// HeldLocks lists the locks that are held.
func (m *Machine) HeldLocks() (held []HeldLock) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, saved := range m.held.All(m.now) {
		h, isHolder := saved.Value.(*holder)
		if !isHolder {
			continue
		}
		for _, l := range h.locks {
			if h.Booked {
				held = append(held, HeldLock{l.name, h.label, h.token, saved.State.Remaining, new(h.holderDetails)})
				continue
			}
			term, line := saved.State.Term, l.queue
			if h.Devices != nil {
				line = slices.Concat(line, m.reservers)
			}
			for _, w := range line {
				term = max(term, w.op.Term)
			}
			held = append(held, HeldLock{l.name, h.label, h.token, term, nil})
		}
	}
	return held
}

// HasBookings reports whether any lock is booked.
func (m *Machine) HasBookings() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, l := range m.locks {
		if l.holder != nil && l.holder.Booked {
			return true
		}
	}
	return false
}

// BookingsUnknownTo lists the bookings of m, a backup, if it is not one of current's store.
// Each has what is left of it at the date now.
func (m *Machine) BookingsUnknownTo(current *Machine, now time.Time) (bookings []HeldLock) {
	if m.id == current.id {
		return nil
	}
	age := max(now.Sub(timeOf(m.date(m.now))), 0)
	for _, held := range m.HeldLocks() {
		if held.Term != lease.Forever {
			held.Term -= age
		}
		if held.booking != nil && held.Term > 0 {
			bookings = append(bookings, held)
		}
	}
	return bookings
}

// Delay follows Begin. It keeps the locks of the epoch before from everyone for
// one more term, since a holder that is cut off cannot be told that it has lost one.
// Nor can whoever has made a booking, so that lasts to its end.
func (m *Machine) Delay(locks []HeldLock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, held := range locks {
		h := &holder{token: held.Token, label: held.Label}
		if held.booking == nil {
			held.Term = min(held.Term, MaxLockDelay)
		} else if m.bounded() {
			h.holderDetails = *held.booking
		}
		// It may have come with another device of its booking, or have lost one to a holder earlier in the list.
		if m.holderOf(held.Name) != nil || slices.ContainsFunc(h.Devices, func(d wire.Device) bool { return m.holderOf(wire.DeviceLock(d.ID)) != nil }) {
			continue
		}
		// The seed is made once and then copied, so a random ID does no harm. Nobody can renew it.
		m.install(h, wire.NewLeaseID(), held.Name)
		m.held.Grant(h.lease, h, held.Term, m.now)
	}
}

// LocksOf returns the names of the locks that a lease holds.
func (m *Machine) LocksOf(id leasing.ID) (names []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	held, _, _ := m.held.Get(id, m.now)
	if h, isHolder := held.(*holder); isHolder {
		for _, l := range h.locks {
			names = append(names, l.name)
		}
	}
	return names
}
