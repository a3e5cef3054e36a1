package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// A lock exists while it is held, wanted or observed.
type lock struct {
	name             string
	holder           *holder // nil while nobody holds it
	queue, observers []*waiter
}

// A holder has one lock, or those of all the devices of a reservation, under one lease.
type holder struct {
	lease leasing.ID
	token uint64
	label string
	locks []*lock
	holderDetails
}

// holderDetails is what version 2 adds to a holder.
type holderDetails struct {
	Host     string        `djinn:"host,omitempty"`
	Identity string        `djinn:"identity,omitempty"`
	Since    int64         `djinn:"since,omitempty"`
	Devices  []wire.Device `djinn:"devices,omitempty"` // one for each lock of a reservation
	Ticket   uint64        `djinn:"ticket,omitempty"`  // a reservation's rank in the line that it came from
	Granted  time.Duration `djinn:"granted,omitempty"` // when a reservation was, on the store's clock
	// Booked says that nobody renews the lease, or stands by to hear of its end.
	Booked bool `djinn:"booked,omitempty"`
	// RevokedBy is set once the lease can no longer be renewed.
	RevokedBy string `djinn:"revokedBy,omitempty"`
}

func (m *Machine) lock(name string) *lock {
	l := m.locks[name]
	if l == nil {
		l = &lock{name: strings.Clone(name)}
		m.locks[l.name] = l
	}
	return l
}

func (m *Machine) dropIfUnused(name string) {
	if l := m.locks[name]; l != nil && l.holder == nil && len(l.queue)+len(l.observers) == 0 {
		delete(m.locks, name)
	}
}

// holderOf returns nil if the lock is free.
func (m *Machine) holderOf(name string) *holder {
	if l := m.locks[name]; l != nil {
		return l.holder
	}
	return nil
}

// admitRequest checks op's further arguments, and dates them. Afterwards they are there exactly from version 2.
func (m *Machine) admitRequest(op *wire.Op) error {
	if !m.bounded() {
		op.Locks = nil
		return nil
	}
	if request := *cmp.Or(op.Locks, new(wire.LockRequest)); request.Since == 0 { // A copy, since a snapshot may be writing a waiter's.
		request.Since = m.date(m.now)
		op.Locks = &request
	}
	return cmp.Or(
		atMost("holder name length", len(op.Label), maxLabel),
		atMost("host name length", len(op.Locks.Host), wire.MaxName),
		atMost("identity length", len(op.Locks.Identity), maxLabel),
		atMost("depth of nested reservations", len(op.Locks.Within), wire.MaxWants),
		checkWants(op.Locks.Wants),
	)
}

func (m *Machine) acquire(s *session, op *wire.Op) (wire.Reply, error) {
	switch err, held := m.admitRequest(op), m.holderOf(op.Name) != nil; {
	case err != nil:
		return wire.Reply{}, err
	case held && op.Wait == wire.NoWait:
		return wire.Reply{}, wire.ErrLocked
	case held:
		return pending, nil
	}
	return wire.Reply{Number: m.grant(s, op, nil).token}, nil
}

// grant gives op the locks of the devices, or with none the lock that it names.
func (m *Machine) grant(s *session, op *wire.Op, devices []wire.Device) *holder {
	m.fence++
	h := &holder{token: m.fence, label: strings.Clone(op.Label)}
	if r := op.Locks; r != nil {
		h.holderDetails = holderDetails{Host: strings.Clone(r.Host), Identity: strings.Clone(r.Identity), Since: m.date(m.now), Devices: devices}
	}
	m.install(h, op.Lease, op.Name)
	m.held.Grant(op.Lease, h, op.Term, m.now)
	for _, l := range h.locks {
		m.retryAll(l.observers)
	}
	s.receipts = append(s.receipts, receipt{request: op.ID, lease: op.Lease})
	return h
}

// install gives h the locks of its devices, or with none the lock of that name.
func (m *Machine) install(h *holder, lease leasing.ID, name string) {
	if h.lease = lease; len(h.Devices) == 0 {
		h.locks = []*lock{m.lock(name)}
	}
	for _, device := range h.Devices {
		h.locks = append(h.locks, m.lock(wire.DeviceLock(device.ID)))
	}
	for _, l := range h.locks {
		l.holder = h
	}
}

func (h *holder) end(m *Machine, _ ending) {
	for _, l := range h.locks {
		l.holder = nil
	}
	m.freed = append(m.freed, h.locks...)
}

// promote gives a freed lock to the first in line.
func (m *Machine) promote(l *lock) {
	for len(l.queue) > 0 && m.dropIfOverdue(l.queue[0]) {
	}
	if len(l.queue) > 0 {
		m.retry(l.queue[0])
	}
	m.retryAll(l.observers)
	m.dropIfUnused(l.name)
	m.reassign = m.reassign || strings.HasPrefix(l.name, wire.DevicePrefix)
}

func (m *Machine) observe(op *wire.Op) wire.Reply {
	var reply wire.Reply
	if l := m.locks[op.Name]; l != nil {
		h := cmp.Or(l.holder, new(holder))
		reply = wire.Reply{Number: h.token, Rest: &wire.Rest{Label: h.label}}
	}
	if op.Wait != wire.NoWait && reply.Number == op.After {
		return pending
	}
	return reply
}

func (m *Machine) saveHolder(h *holder, s *savedLease) {
	s.Kind, s.Serial, s.Name, s.Label = ofLock, h.token, h.locks[0].name, h.label
	if m.bounded() {
		s.Holder = new(h.holderDetails)
	}
}

func (m *Machine) restoreHolder(s savedLease) *holder {
	h := &holder{token: s.Serial, label: s.Label, holderDetails: *cmp.Or(s.Holder, new(holderDetails))}
	m.install(h, s.ID, s.Name)
	return h
}
