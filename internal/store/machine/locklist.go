package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// mostNamed is how many devices the reason for a wait tells of.
const mostNamed = 4

func (h *holder) who() string { return wire.Who(h.label, h.Host) }

func (h *holder) state() wire.LockState {
	switch {
	case h.RevokedBy != "":
		return wire.LockRevoked
	case h.Booked:
		return wire.LockBooked
	default:
		return wire.LockHeld
	}
}

func (m *Machine) describeHolder(l *lock) wire.LockInfo {
	h := l.holder
	row := wire.LockInfo{Lock: l.name, State: h.state(), Name: h.label, Host: h.Host, Since: timeOf(h.Since), Token: h.token, RevokedBy: h.RevokedBy}
	if _, state, _ := m.held.Get(h.lease, m.now); row.State != wire.LockHeld && state.Remaining != lease.Forever {
		row.Until = timeOf(m.date(m.now + state.Remaining))
	}
	if h.Devices != nil {
		device := h.Devices[slices.Index(h.locks, l)]
		row.Device, row.DeviceName = device.ID, device.Name
	} else if id, isDevice := strings.CutPrefix(l.name, wire.DevicePrefix); isDevice {
		row.Device, _ = uuid.Parse(id) // A lock may have any name.
	}
	return row
}

func (m *Machine) describeGrant(h *holder) wire.Reply {
	return wire.Reply{Number: h.token, Rest: &wire.Rest{Locks: collect.Map(h.locks, m.describeHolder)}}
}

func describeWaiter(w *waiter, place int) wire.LockInfo {
	row := wire.LockInfo{Lock: w.op.Name, State: wire.LockWaiting, Name: w.op.Label, Place: place}
	if r := w.op.Locks; r != nil {
		row.Host, row.Since = r.Host, timeOf(r.Since)
		for _, want := range r.Wants {
			row.Wants = append(row.Wants, want.Text)
		}
	}
	return row
}

func (m *Machine) listLocks(op *wire.Op) (rows []wire.LockInfo, err error) {
	if op.Lease != (leasing.ID{}) {
		if h := m.holderUnder(op.Lease); h != nil && (h.Devices != nil || h.RevokedBy != "") {
			rows = collect.Map(h.locks, m.describeHolder)
		}
		return rows, nil
	}
	size, withWaiters := 0, op.Max == 0
	add := func(row wire.LockInfo) {
		size, rows = size+wire.RowSize(&row), append(rows, row)
	}
	for name, l := range m.locks {
		if !strings.HasPrefix(name, op.Name) || size > wire.MaxBatchSize {
			continue
		}
		if l.holder != nil {
			add(m.describeHolder(l))
		}
		for i := 0; withWaiters && i < len(l.queue); i++ {
			add(describeWaiter(l.queue[i], i+1))
		}
	}
	if withWaiters && strings.HasPrefix(wire.DevicePrefix, op.Name) {
		line := byTicket(m.reservers)
		for i, place := range places(line) {
			add(describeWaiter(line[i], place))
		}
	}
	if size > wire.MaxBatchSize {
		return nil, fault.Errorf(fault.ErrLimit, "the list of locks is longer than %d bytes: give the start of their names", wire.MaxBatchSize)
	}
	slices.SortStableFunc(rows, func(a, b wire.LockInfo) int {
		if a.Lock == "" || b.Lock == "" { // Those who wait for devices come last.
			return cmp.Compare(len(b.Lock), len(a.Lock))
		}
		return strings.Compare(a.Lock, b.Lock)
	})
	return rows, nil
}

// ageOf returns how long ago a reservation was granted. Unlike a date, that means the same on every machine.
func (m *Machine) ageOf(lease leasing.ID) time.Duration {
	if h := m.holderUnder(lease); h != nil && h.Granted != 0 {
		return max(m.now-h.Granted, 0)
	}
	return 0
}

// places returns each reservation's place in the longest of its candidates' queues.
func places(line []*waiter) []int {
	type queue struct {
		length int
		last   *waiter
	}
	queues, places := map[uuid.UUID]queue{}, make([]int, len(line))
	for i, w := range line {
		places[i] = 1
		for _, want := range w.op.Locks.Wants {
			for _, device := range want.Candidates {
				if q := queues[device.ID]; q.last != w {
					queues[device.ID], places[i] = queue{q.length + 1, w}, max(places[i], q.length+1)
				}
			}
		}
	}
	return places
}

func (m *Machine) place(op *wire.Op) wire.Reply {
	held, _ := m.held.Peek(op.Lease)
	w, waits := held.(*waiter)
	place := 0
	switch {
	case waits && w.op.Kind == wire.Lock:
		place = 1 + slices.Index(m.locks[w.op.Name].queue, w)
	case waits && w.op.Kind == wire.Reserve:
		line := byTicket(m.reservers)
		i := slices.Index(line, w)
		place = places(line[:i+1])[i]
	default:
		return wire.Reply{}
	}
	return wire.Reply{Number: uint64(place), Rest: &wire.Rest{Through: w.ticket(), Label: m.obstacle(&w.op)}}
}

// obstacle says why a Lock or a Reserve cannot be granted now.
func (m *Machine) obstacle(op *wire.Op) string {
	if op.Kind == wire.Lock {
		return heldBy(op.Name, cmp.Or(m.holderOf(op.Name), new(holder)))
	}
	var reasons []string
	seen := map[uuid.UUID]bool{}
	for _, want := range op.Locks.Wants {
		if len(want.Candidates) == 0 {
			return "nothing matches " + want.Text
		}
		for _, device := range want.Candidates {
			if h := m.holderOf(wire.DeviceLock(device.ID)); h != nil && !seen[device.ID] {
				reasons = append(reasons, heldBy(device.Name, h))
			}
			seen[device.ID] = true
		}
	}
	switch more := len(reasons) - mostNamed; {
	case !canBeMet(op.Locks.Wants):
		return fmt.Sprintf("too few devices match for %d at once", len(op.Locks.Wants))
	case len(reasons) == 0:
		return "earlier waiters come first"
	case more > 0:
		reasons = append(reasons[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(reasons, ", ")
}

func heldBy(name string, h *holder) string {
	if h.state() == wire.LockRevoked {
		return name + " was taken from " + h.who() + ", whose lease has yet to end"
	}
	return name + " is " + h.state() + " by " + h.who()
}
