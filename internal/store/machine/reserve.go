package machine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// maxReservers bounds the reservations that wait, since each change looks at them all.
	maxReservers = 1024
	// catchUpTime is how long earlier waiters get to hear of a new device too, or to
	// come back after a break. Without it the quickest would be served, and not the first.
	catchUpTime = time.Second
)

func checkWants(wants []wire.Want) error {
	err, candidates := atMost("devices in one reservation", len(wants), wire.MaxWants), 0
	for _, want := range wants {
		candidates += len(want.Candidates)
		err = cmp.Or(err, atMost("length of a device's description", len(want.Text), maxLabel))
		for _, device := range want.Candidates {
			err = cmp.Or(err, atMost("device name length", len(device.Name), wire.MaxName))
		}
	}
	return cmp.Or(err, atMost("matches of one reservation", candidates, wire.MaxCandidates))
}

// ticket is a reservation's rank in line. One that asks again, as after a broken connection, keeps its first.
func (w *waiter) ticket() uint64 { return cmp.Or(w.op.After, w.serial) }

func byTicket(reservers []*waiter) []*waiter {
	return slices.SortedStableFunc(slices.Values(reservers), func(a, b *waiter) int { return cmp.Compare(a.ticket(), b.ticket()) })
}

func (m *Machine) reserve(s *session, op *wire.Op) (wire.Reply, error) {
	if err := cmp.Or(checkLease(op), m.admitRequest(op)); err != nil {
		return wire.Reply{}, err
	}
	if len(op.Locks.Wants) == 0 {
		return wire.Reply{}, fault.Invalidf("ask for at least one device")
	}
	if op.After != 0 && op.Wait != wire.NoWait {
		m.deferNewCandidates(op.Locks.Wants, make([]wire.Want, len(op.Locks.Wants)), catchUpTime)
	}
	m.reassign = true
	newcomer := &waiter{op: *op, session: s, serial: m.serial + 1}
	line := byTicket(append(slices.Clip(m.reservers), newcomer))
	switch devices := m.assign(line)[slices.Index(line, newcomer)]; {
	case devices != nil && notBefore(devices) <= m.now:
		return m.grantDevices(newcomer, devices), nil
	case op.Wait != wire.NoWait:
		return pending, cmp.Or(atMost("waiting reservations", len(line), maxReservers), m.checkDeadlock(newcomer, line))
	case canBeMet(op.Locks.Wants):
		return wire.Reply{}, fault.Errorf(wire.ErrLocked, "%s", m.obstacle(op))
	default:
		return wire.Reply{}, fault.Errorf(wire.ErrNoMatch, "%s", m.obstacle(op))
	}
}

func (m *Machine) grantDevices(w *waiter, devices []wire.Device) wire.Reply {
	h := m.grant(w.session, &w.op, devices)
	h.Ticket, h.Granted = w.ticket(), m.now
	return m.describeGrant(h)
}

// amend does nothing to a wait that is over. After an error its client gives up the wait.
func (m *Machine) amend(op *wire.Op) error {
	if err := m.admitRequest(op); err != nil {
		return err
	}
	held, _ := m.held.Peek(op.Lease)
	w, waits := held.(*waiter)
	if !waits || w.op.Kind != wire.Reserve {
		return nil
	}
	if len(op.Locks.Wants) != len(w.op.Locks.Wants) {
		return fault.Invalidf("a reservation cannot change its number of devices")
	}
	// A snapshot may be writing the old request, and the new one must not keep its batch in memory.
	request := *w.op.Locks
	encoded, err := codec.Marshal(op.Locks.Wants)
	if err == nil {
		request.Wants, err = codec.Decode[[]wire.Want](encoded)
	}
	if err != nil {
		return err
	}
	delay := catchUpTime
	if byTicket(m.reservers)[0] == w {
		delay = 0
	}
	m.deferNewCandidates(request.Wants, w.op.Locks.Wants, delay)
	w.op.Locks, m.reassign = &request, true
	return m.checkDeadlock(w, m.reservers)
}

// deferNewCandidates delays the candidates that wants have gained since before. The others keep their times.
func (m *Machine) deferNewCandidates(wants, before []wire.Want, delay time.Duration) {
	for i, want := range wants {
		known := map[uuid.UUID]time.Duration{}
		for _, device := range before[i].Candidates {
			known[device.ID] = device.NotBefore
		}
		for j, device := range want.Candidates {
			at, isKnown := known[device.ID]
			if !isKnown {
				at = m.now + delay
			}
			want.Candidates[j].NotBefore = at
		}
	}
}

func notBefore(devices []wire.Device) (at time.Duration) {
	for _, device := range devices {
		at = max(at, device.NotBefore)
	}
	return at
}

// serveReservers grants each reservation that can be met, if anything has changed for them.
func (m *Machine) serveReservers() {
	if !m.reassign && m.now < m.nextReassignment() {
		return
	}
	m.reassignAt = 0
	line := slices.DeleteFunc(byTicket(m.reservers), m.dropIfOverdue)
	for i, devices := range m.assign(line) {
		if w, at := line[i], notBefore(devices); at > m.now {
			m.reassignAt = min(at, m.nextReassignment())
		} else if devices != nil {
			m.finishWait(w, m.grantDevices(w, devices))
		}
	}
	m.reassign = false
}

func (m *Machine) nextReassignment() time.Duration { return cmp.Or(m.reassignAt, lease.Forever) }

// assign shares out the free devices in the order of line. It returns a device for
// each want of a waiter, or nil for a waiter that cannot have them all.
//
// What such a waiter could have is kept from those behind it, so that it gets the
// rest in the end. Nobody is given a part, so there is no deadlock. A waiter keeps
// nothing if it needs what does not exist, or what someone before it has booked,
// perhaps for days. Later bookings do not count, or they could take turns to starve it.
// Nor does it keep anything while it needs what a job holds that is waiting for more.
func (m *Machine) assign(line []*waiter) [][]wire.Device {
	holderOf, waiting := m.deviceHolders(), parentsOf(line)
	matches := newMatching(func(id uuid.UUID) bool { return holderOf(id) == nil })
	matches.now = m.now
	choices := make([][]*choice, len(line))
	for i, w := range line {
		inSight := func(id uuid.UUID) bool {
			h := holderOf(id)
			return h == nil || !waiting.has(h) && (!h.Booked || h.Ticket > w.ticket())
		}
		if wants := w.op.Locks.Wants; len(wants) == 1 || newMatching(inSight).addAll(wants) != nil {
			choices[i] = matches.addAll(wants)
		}
	}
	assigned := make([][]wire.Device, len(line))
	for i := range line {
		for _, c := range choices[i] {
			c.device.Name = strings.Clone(c.device.Name)
			assigned[i] = append(assigned[i], c.device)
		}
	}
	return assigned
}

// canBeMet reports whether the wants could all be met if every device were free.
func canBeMet(wants []wire.Want) bool {
	return newMatching(func(uuid.UUID) bool { return true }).addAll(wants) != nil
}

// A matching pairs wants with devices, by augmenting paths: a want that has a device
// always keeps one, but moves to another if that makes room for a later want.
type matching struct {
	usable func(uuid.UUID) bool
	now    time.Duration // a want prefers the candidates that can be granted by then
	chosen map[uuid.UUID]*choice
	// tried has the devices that no move can free, or that the search in progress is trying to.
	tried map[uuid.UUID]bool
}

// A choice is a want's candidates, and the one that it has for now.
type choice struct {
	candidates []wire.Device
	device     wire.Device
}

func newMatching(usable func(uuid.UUID) bool) *matching {
	return &matching{usable, lease.Forever, map[uuid.UUID]*choice{}, map[uuid.UUID]bool{}}
}

// addAll finds a device for as many of wants as it can, and returns nil unless that is all of them.
func (g *matching) addAll(wants []wire.Want) (choices []*choice) {
	for _, want := range wants {
		if c := (&choice{candidates: want.Candidates}); g.place(c) {
			choices = append(choices, c)
			clear(g.tried)
		}
	}
	if len(choices) < len(wants) {
		return nil
	}
	return choices
}

// soonest returns the index of the spare candidate that can be granted first, or -1.
func (g *matching) soonest(candidates []wire.Device) int {
	best := -1
	for i, d := range candidates {
		switch {
		case g.chosen[d.ID] != nil || !g.usable(d.ID):
		case d.NotBefore <= g.now:
			return i
		case best < 0 || d.NotBefore < candidates[best].NotBefore:
			best = i
		}
	}
	return best
}

func (g *matching) place(c *choice) bool {
	i := g.soonest(c.candidates)
	if i < 0 {
		i = slices.IndexFunc(c.candidates, func(d wire.Device) bool {
			other := g.chosen[d.ID]
			if other == nil || g.tried[d.ID] {
				return false
			}
			g.tried[d.ID] = true
			return g.place(other)
		})
	}
	if i >= 0 {
		c.device, g.chosen[c.candidates[i].ID] = c.candidates[i], c
	}
	return i >= 0
}
