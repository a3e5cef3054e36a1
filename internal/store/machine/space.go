package machine

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// A space is a named set of tuples and registers. It exists while it holds anything.
type space struct {
	name              string
	advanced          *time.Duration // the machine's
	stored            *index.Index[*storedTuple]
	leases            *index.Index[leasing.ID] // of its tuples; nil until it has one
	generation        uint32                   // rises when the space is deleted, which ends all its tuples at once
	holds             [holdKinds]int           // tuples by their hold
	claims            map[uint64]*claim        // by the tuple's serial number, as are delays
	delays            lease.Table[uint64, *storedTuple]
	bytes, indexBytes int
	registers         map[string]wire.Register
	box               *mailbox // nil unless the space holds a mailbox's messages

	queues                       map[codec.Raw]*queue
	reading, taking              int // waiters
	readers, takers, subscribers interest
	watchers                     interest // of its registers
	undecided                    interest // readers and takers that wait only while a match may return
	searchers                    interest // readers and takers that have a search, and are in no other interest

	// For searches, and no part of the state:
	heldThrough index.Ref // no tuple up to this one is free
	bookmarks   bookmarks
	followers   atomic.Int32
	changes     *change
}

// space returns the space of that name, and makes it if need be.
func (m *Machine) space(name string) *space {
	sp := m.spaces[name]
	if sp == nil {
		sp = &space{name: strings.Clone(name), advanced: m.advanced, stored: new(index.Index[*storedTuple]), changes: new(change)}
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
	return sp.stored.Len()+len(sp.registers)+len(sp.queues) == 0 && sp.box == nil
}

// insert adds st as the newest tuple of its space.
func (m *Machine) insert(st *storedTuple) {
	m.terms = index.AppendTerms(m.terms[:0], st.tuple)
	st.ref = st.space.stored.Add(st, m.terms)
	st.terms, st.generation = uint32(len(m.terms)), st.space.generation
	st.space.holds[st.hold]++
	m.account(st.space, st.size(), indexBytes(len(m.terms)))
}

// addLease notes that st has the lease id.
func (st *storedTuple) addLease(id leasing.ID, ends time.Duration) {
	if st.space.leases == nil {
		st.space.leases = new(index.Index[leasing.ID])
	}
	st.tie().lease = id
	st.ties.leaseRef, st.ties.leaseEnds = st.space.leases.Add(id, nil), ends
}

func (m *Machine) account(sp *space, bytes, indexBytes int) {
	sp.bytes, sp.indexBytes = sp.bytes+bytes, sp.indexBytes+indexBytes
	m.bytes, m.indexBytes = m.bytes+bytes, m.indexBytes+indexBytes
}

// remove ends st for good. Receipts, claims and transactions may still point to it.
func (m *Machine) remove(st *storedTuple) {
	if st.gone() {
		return
	}
	st.removed = true
	m.terms = index.AppendTerms(m.terms[:0], st.tuple)
	st.space.stored.Remove(st.ref, m.terms)
	if st.leaveHold(); st.hold == delayed {
		m.noteDue(st.space)
	}
	m.account(st.space, -st.size(), -indexBytes(len(m.terms)))
	if st.ties != nil && st.ties.leaseRef != 0 {
		st.space.leases.Remove(st.ties.leaseRef, nil)
		m.tupleLeases.Remove(st.ties.lease)
	}
	m.hidden(st)
	m.mayBeEmpty(st.space)
}

// restore brings back a tuple that was taken or claimed.
func (m *Machine) restore(st *storedTuple) {
	if !st.gone() {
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
	for i := 0; op.Term > 0 && i < len(op.Tuples); i++ {
		if _, used := m.tupleLeases.Peek(wire.TupleLease(op.Lease, i)); used {
			return reply, fault.Invalidf("the lease ID is in use")
		}
	}
	if acknowledged != nil && !acknowledged.stored.gone() {
		if growth -= acknowledged.stored.size(); m.bounded() {
			growth -= indexBytes(int(acknowledged.stored.terms))
		}
	}
	if err := m.checkRoom(sp, op.Tuples, growth); err != nil {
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
		m.sieve.shortlist(st, i)
		if op.Term > 0 {
			st.addLease(wire.TupleLease(op.Lease, i), lease.After(m.now, op.Term))
			m.tupleLeases.Grant(st.ties.lease, st, op.Term, m.now)
		}
		if w != nil {
			st.enter(w).writer = w
		}
		if i < len(op.Causes) && sp.box == nil {
			m.setFailure(st, m.newFailure(1, op.Causes[i], wire.Clip(op.Label, wire.MaxName)))
		}
		if op.Kind == wire.Schedule && op.Delay > 0 {
			m.delay(st, op.Delay)
		} else {
			m.changed(st, wire.Written)
		}
	}
	return reply, nil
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
	if m.bounded() {
		m.dropTuples(sp)
	}
	for st := range sp.stored.Candidates(nil) {
		m.remove(st)
	}
	m.dropRegisters(sp)
	m.account(sp, -sp.bytes, -sp.indexBytes)
	m.mayBeEmpty(sp)
}

// dropTuples ends all the tuples of a space without visiting them.
func (m *Machine) dropTuples(sp *space) {
	sp.stored.DropOrders()
	if sp.leases != nil && sp.leases.Len() > 0 {
		m.orphans = append(m.orphans, sp.leases)
	}
	sp.generation, sp.heldThrough = sp.generation+1, 0
	sp.stored, sp.leases, sp.holds = new(index.Index[*storedTuple]), nil, [holdKinds]int{}
	sp.claims, sp.delays = nil, lease.Table[uint64, *storedTuple]{}
	m.noteDue(sp)
	for _, q := range byRank(append(sp.undecided.All(), sp.searchers.All()...)) {
		m.review(q, 0)
	}
}
