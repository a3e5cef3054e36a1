package machine

import (
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A space is a named set of tuples and registers. It exists while it holds anything.
type space struct {
	name      string
	entries   index.Index[*entry]
	lastRef   index.Ref
	holds     [3]int // entries by their hold
	bytes     int
	registers map[string]wire.Register
	box       *mailbox // nil unless the space holds a mailbox's messages

	readers, takers, subscribers interest
	undecided                    interest // readers and takers that wait only while a match may return
}

// space returns the space of that name, and makes it if need be.
func (m *Machine) space(name string) *space {
	sp := m.spaces[name]
	if sp == nil {
		sp = &space{name: strings.Clone(name)}
		m.spaces[sp.name] = sp
		m.mayBeEmpty(sp)
	}
	return sp
}

func (m *Machine) mayBeEmpty(sp *space) {
	if sp.isEmpty() {
		m.emptied = append(m.emptied, sp)
	}
}

func (sp *space) isEmpty() bool {
	return sp.entries.Len()+len(sp.registers)+sp.readers.Len()+sp.takers.Len()+sp.subscribers.Len() == 0 &&
		sp.box == nil
}

func (sp *space) interestsOf(w *waiter) []*interest {
	in := &sp.takers
	switch w.op.Kind {
	case wire.Subscribe:
		return []*interest{&sp.subscribers}
	case wire.Read:
		in = &sp.readers
	}
	if w.op.Wait == wire.IfExists {
		return []*interest{in, &sp.undecided}
	}
	return []*interest{in}
}

// insert adds e as the newest entry of its space.
func (m *Machine) insert(e *entry) {
	m.terms = index.AppendTerms(m.terms[:0], e.tuple)
	e.ref = e.space.entries.Add(e, m.terms)
	e.space.lastRef = e.ref
	e.space.holds[e.hold]++
	m.account(e.space, e.size())
}

func (m *Machine) account(sp *space, bytes int) {
	sp.bytes += bytes
	m.bytes += bytes
}

// remove ends e for good. Receipts, claims and transactions may still point to it.
func (m *Machine) remove(e *entry) {
	if e.gone {
		return
	}
	e.gone = true
	m.terms = index.AppendTerms(m.terms[:0], e.tuple)
	e.space.entries.Remove(e.ref, m.terms)
	e.space.holds[e.hold]--
	m.account(e.space, -e.size())
	if e.ties != nil {
		m.perishable.Remove(e.ties.lease)
	}
	m.hidden(e)
	m.mayBeEmpty(e.space)
}

// hidden follows up an entry that has left view, perhaps for good.
func (m *Machine) hidden(e *entry) {
	if e.space.undecided.Len() > 0 {
		m.touched = append(m.touched, e)
	}
}

// restore brings back an entry that was taken or claimed.
func (m *Machine) restore(e *entry) {
	if !e.gone {
		e.setHold(free)
		m.changed(e, wire.Visible)
	}
}

// write checks everything before it changes anything.
func (m *Machine) write(op *wire.Op) (reply wire.Reply, err error) {
	w, err := m.activeWork(op.Txn)
	if err != nil {
		return reply, err
	}
	acknowledged, err := m.claimToAcknowledge(op.Claim)
	if err != nil {
		return reply, err
	}
	sp := m.space(op.Space)
	before, growth, err := sp.testRegisters(op.Registers)
	if err != nil {
		return reply, err
	}
	for i, t := range op.Tuples {
		growth += t.Size() + overhead
		if op.Term > 0 {
			if _, _, used := m.perishable.Get(wire.TupleLease(op.Lease, i), m.now); used {
				return reply, fault.Invalidf("the lease ID is in use")
			}
		}
	}
	if acknowledged != nil && !acknowledged.entry.gone {
		growth -= acknowledged.entry.size()
	}
	if err := m.checkRoom(sp, len(op.Tuples), growth); err != nil {
		return reply, err
	}

	if acknowledged != nil {
		m.held.Remove(op.Claim)
		m.remove(acknowledged.entry)
	}
	if before != nil {
		m.setRegisters(sp, op.Registers)
		reply.Rest = &wire.Rest{Registers: before}
	}
	for i, t := range op.Tuples {
		e := m.newEntry(sp, t.Clone())
		if op.Term > 0 {
			e.tie().lease = wire.TupleLease(op.Lease, i)
			m.perishable.Grant(e.ties.lease, e, op.Term, m.now)
		}
		if w != nil {
			e.enter(w).writer = w
		}
		m.changed(e, wire.Written)
	}
	return reply, nil
}

// checkRoom refuses to add tuples or bytes past a limit.
func (m *Machine) checkRoom(sp *space, tuples, bytes int) error {
	if sp.box != nil && tuples > 0 && sp.entries.Len()+tuples > sp.box.capacity {
		return fault.Limit("mailbox messages", sp.entries.Len()+tuples, sp.box.capacity)
	}
	if bytes > 0 && m.bytes+bytes > m.limits.Bytes {
		return fault.Limit("stored bytes", m.bytes+bytes, m.limits.Bytes)
	}
	return nil
}

func (m *Machine) newEntry(sp *space, t tuple.Tuple) *entry {
	e := &entry{tuple: t, space: sp, serial: m.nextSerial()}
	m.insert(e)
	return e
}

func (m *Machine) deleteSpace(sp *space) {
	if sp.box != nil {
		m.closeMailbox(sp.box)
	}
	for e := range sp.entries.Candidates(nil) {
		m.remove(e)
	}
	sp.registers = nil
	m.account(sp, -sp.bytes)
	m.mayBeEmpty(sp)
}
