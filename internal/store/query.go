package store

import (
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/storewire"
)

// query answers an operation that changes nothing.
func (m *Machine) query(op *storewire.Op) (storewire.Reply, error) {
	if op.Txn != uuid.Nil || op.Wait != storewire.NoWait {
		return storewire.Reply{}, fault.Invalidf("a query cannot wait or be part of a transaction")
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	err := m.check(op)
	if err != nil {
		return storewire.Reply{}, err
	}
	var rest storewire.Rest
	switch op.Kind {
	case storewire.Read:
		return m.retrieve(nil, op)
	case storewire.Scan:
		return m.scan(op)
	case storewire.Observe:
		return m.observe(op), nil
	case storewire.Count:
		return storewire.Reply{Number: m.count(op)}, nil
	case storewire.Get:
		rest.Registers = make([]storewire.Register, 1)
		if sp := m.spaces[op.Space]; sp != nil {
			rest.Registers[0] = sp.registers[op.Name]
		}
	case storewire.Spaces:
		rest.Spaces = m.listSpaces()
	case storewire.Mailboxes:
		rest.Mailboxes = m.listMailboxes(op.Space)
	case storewire.Transactions:
		rest.Transactions = m.listTransactions()
	case storewire.Status:
		_, rest.State, err = m.status(*op.Ref)
	default:
		err = fault.Invalidf("operation %d is not a query", op.Kind)
	}
	return storewire.Reply{Rest: &rest}, err
}

func (m *Machine) listSpaces() (infos []storewire.SpaceInfo) {
	for _, sp := range sortedBy(m.spaces, func(sp *space) string { return sp.name }) {
		if sp.box != nil {
			continue
		}
		infos = append(infos, storewire.SpaceInfo{
			Name: sp.name, Tuples: sp.holds[free], Claimed: sp.holds[claimed],
			Waiters: sp.readers.Len() + sp.takers.Len(), Bytes: sp.bytes,
		})
	}
	return infos
}

func (m *Machine) listTransactions() (infos []storewire.TxnInfo) {
	for _, t := range sortedBy(m.txns, (*transaction).rank) {
		info := storewire.TxnInfo{Ref: t.ref, State: t.state, Managed: true, Participants: slices.Clone(t.participants)}
		if w := m.works[t.ref.ID]; w != nil {
			info.Tuples = len(w.entries)
		}
		infos = append(infos, info)
	}
	for _, w := range sortedBy(m.works, (*work).rank) {
		if w.foreign {
			info := storewire.TxnInfo{Ref: w.ref, State: storewire.Active, Tuples: len(w.entries)}
			if w.frozen {
				info.State = storewire.Prepared
			}
			infos = append(infos, info)
		}
	}
	return infos
}
