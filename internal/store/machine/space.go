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
	stored    index.Index[*storedTuple]
	lastRef   index.Ref
	holds     [3]int // tuples by their hold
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
	return sp.stored.Len()+len(sp.registers)+sp.readers.Len()+sp.takers.Len()+sp.subscribers.Len() == 0 &&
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

// insert adds st as the newest tuple of its space.
func (m *Machine) insert(st *storedTuple) {
	m.terms = index.AppendTerms(m.terms[:0], st.tuple)
	st.ref = st.space.stored.Add(st, m.terms)
	st.space.lastRef = st.ref
	st.space.holds[st.hold]++
	m.account(st.space, st.size())
}

func (m *Machine) account(sp *space, bytes int) {
	sp.bytes += bytes
	m.bytes += bytes
}

// remove ends st for good. Receipts, claims and transactions may still point to it.
func (m *Machine) remove(st *storedTuple) {
	if st.gone {
		return
	}
	st.gone = true
	m.terms = index.AppendTerms(m.terms[:0], st.tuple)
	st.space.stored.Remove(st.ref, m.terms)
	st.space.holds[st.hold]--
	m.account(st.space, -st.size())
	if st.ties != nil {
		m.tupleLeases.Remove(st.ties.lease)
	}
	m.hidden(st)
	m.mayBeEmpty(st.space)
}

// hidden follows up a tuple that has left view, perhaps for good.
func (m *Machine) hidden(st *storedTuple) {
	if st.space.undecided.Len() > 0 {
		m.touched = append(m.touched, st)
	}
}

// restore brings back a tuple that was taken or claimed.
func (m *Machine) restore(st *storedTuple) {
	if !st.gone {
		st.setHold(free)
		m.changed(st, wire.Visible)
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
			if _, _, used := m.tupleLeases.Get(wire.TupleLease(op.Lease, i), m.now); used {
				return reply, fault.Invalidf("the lease ID is in use")
			}
		}
	}
	if acknowledged != nil && !acknowledged.stored.gone {
		growth -= acknowledged.stored.size()
	}
	if err := m.checkRoom(sp, len(op.Tuples), growth); err != nil {
		return reply, err
	}

	if acknowledged != nil {
		m.held.Remove(op.Claim)
		m.remove(acknowledged.stored)
	}
	if before != nil {
		m.setRegisters(sp, op.Registers)
		reply.Rest = &wire.Rest{Registers: before}
	}
	for i, t := range op.Tuples {
		st := m.addTuple(sp, t.Clone())
		if op.Term > 0 {
			st.tie().lease = wire.TupleLease(op.Lease, i)
			m.tupleLeases.Grant(st.ties.lease, st, op.Term, m.now)
		}
		if w != nil {
			st.enter(w).writer = w
		}
		m.changed(st, wire.Written)
	}
	return reply, nil
}

// checkRoom refuses to add tuples or bytes past a limit.
func (m *Machine) checkRoom(sp *space, tuples, bytes int) error {
	if sp.box != nil && tuples > 0 && sp.stored.Len()+tuples > sp.box.capacity {
		return fault.Limit("mailbox messages", sp.stored.Len()+tuples, sp.box.capacity)
	}
	if bytes > 0 {
		return atMost("stored bytes", m.bytes+bytes, m.limits.Bytes)
	}
	return nil
}

func (m *Machine) addTuple(sp *space, t tuple.Tuple) *storedTuple {
	st := &storedTuple{tuple: t, space: sp, serial: m.nextSerial()}
	m.insert(st)
	return st
}

func (m *Machine) deleteSpace(sp *space) {
	if sp.box != nil {
		m.closeMailbox(sp.box)
	}
	for st := range sp.stored.Candidates(nil) {
		m.remove(st)
	}
	sp.registers = nil
	m.account(sp, -sp.bytes)
	m.mayBeEmpty(sp)
}
