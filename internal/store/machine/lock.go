package machine

import (
	"strings"

	"github.com/djinn/djinn/internal/store/wire"
)

// A lock exists while it is held, wanted or observed.
type lock struct {
	name             string
	token            uint64 // 0 while nobody holds it
	label            string
	queue, observers []*waiter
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
	if l := m.locks[name]; l != nil && l.token == 0 && len(l.queue)+len(l.observers) == 0 {
		delete(m.locks, name)
	}
}

func (m *Machine) acquire(s *session, op *wire.Op) (wire.Reply, error) {
	l := m.lock(op.Name)
	switch {
	case l.token != 0 && op.Wait == wire.NoWait:
		return wire.Reply{}, wire.ErrLocked
	case l.token != 0:
		return pending, nil
	}
	m.fence++
	l.token, l.label = m.fence, strings.Clone(op.Label)
	m.held.Grant(op.Lease, l, op.Term, m.now)
	m.retryAll(l.observers)
	s.receipts = append(s.receipts, receipt{request: op.ID, lease: op.Lease})
	return wire.Reply{Number: l.token}, nil
}

func (l *lock) end(m *Machine, _ ending) {
	l.token, l.label = 0, ""
	m.freed = append(m.freed, l)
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
}

func (m *Machine) observe(op *wire.Op) wire.Reply {
	var reply wire.Reply
	if l := m.locks[op.Name]; l != nil {
		reply = wire.Reply{Number: l.token, Rest: &wire.Rest{Label: l.label}}
	}
	if op.Wait != wire.NoWait && reply.Number == op.After {
		return pending
	}
	return reply
}
