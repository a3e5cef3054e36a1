package machine

import (
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// Query answers an operation that changes nothing.
func (m *Machine) Query(op *wire.Op) (wire.Reply, error) {
	if op.Txn != uuid.Nil || op.Wait != wire.NoWait {
		return wire.Reply{}, fault.Invalidf("a query cannot wait or be part of a transaction")
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	err := m.check(op)
	if err != nil {
		return wire.Reply{}, err
	}
	var rest wire.Rest
	switch op.Kind {
	case wire.Read:
		return m.retrieve(nil, op)
	case wire.Scan:
		return m.scan(op)
	case wire.Observe:
		return m.observe(op), nil
	case wire.Count:
		return wire.Reply{Number: m.count(op)}, nil
	case wire.Get:
		rest.Registers = make([]wire.Register, 1)
		if sp := m.spaces[op.Space]; sp != nil {
			rest.Registers[0] = sp.registers[op.Name]
		}
	case wire.Spaces:
		rest.Spaces = m.listSpaces()
	case wire.Mailboxes:
		rest.Mailboxes = m.listMailboxes(op.Space)
	case wire.Transactions:
		rest.Transactions = m.listTransactions()
	case wire.Status:
		_, rest.State, err = m.status(*op.Ref)
	default:
		err = fault.Invalidf("operation %d is not a query", op.Kind)
	}
	return wire.Reply{Rest: &rest}, err
}

func (m *Machine) listSpaces() (infos []wire.SpaceInfo) {
	for _, sp := range sortedBy(m.spaces, func(sp *space) string { return sp.name }) {
		if sp.box != nil {
			continue
		}
		infos = append(infos, wire.SpaceInfo{
			Name: sp.name, Tuples: sp.holds[free], Claimed: sp.holds[claimed],
			Waiters: sp.readers.Len() + sp.takers.Len(), Bytes: sp.bytes,
		})
	}
	return infos
}

func (m *Machine) listTransactions() (infos []wire.TxnInfo) {
	for _, t := range sortedBy(m.txns, (*transaction).rank) {
		info := wire.TxnInfo{Ref: t.ref, State: t.state, Managed: true, Participants: slices.Clone(t.participants)}
		if w := m.works[t.ref.ID]; w != nil {
			info.Tuples = len(w.stored)
		}
		infos = append(infos, info)
	}
	for _, w := range sortedBy(m.works, (*work).rank) {
		if w.foreign {
			infos = append(infos, wire.TxnInfo{Ref: w.ref, State: w.foreignState(), Tuples: len(w.stored)})
		}
	}
	return infos
}
