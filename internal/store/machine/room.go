package machine

import (
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/tuple"
)

// version1Cap is the default cap on bytes of version 1, on any machine.
const version1Cap = 1 << 30

// LeastCap is the least that a default cap on bytes may be, so that a store that was filled
// under version 1 goes on taking writes. That is twice what it held when it left that version.
func (m *Machine) LeastCap() int64 { return m.leastCap.Load() }

// used is what counts against the cap on bytes. From version 2 the terms of the index do too.
func (m *Machine) used() int {
	if m.bounded() {
		return m.bytes + m.indexBytes
	}
	return m.bytes
}

// checkRoom refuses to add the tuples, and more bytes besides, past a limit.
func (m *Machine) checkRoom(sp *space, tuples []tuple.Tuple, bytes int) error {
	if n := len(tuples); sp.box != nil && n > 0 && sp.stored.Len()+n > sp.box.capacity {
		return fault.Limit("mailbox messages", sp.stored.Len()+n, sp.box.capacity)
	}
	size := 0
	for _, t := range tuples {
		size += t.Size()
	}
	bytes += size + len(tuples)*overhead
	// A term takes a byte of its tuple at least, so only a store that is nearly full has to count them.
	if m.bounded() && size >= (m.limits.bytes()-m.used()-bytes)/termBytes {
		for _, t := range tuples {
			m.terms = index.AppendTerms(m.terms[:0], t)
			bytes += indexBytes(len(m.terms))
		}
	}
	if bytes > 0 {
		return atMost("stored bytes", m.used()+bytes, m.limits.bytes())
	}
	return nil
}

// hasRoomForOrders lets the ordered indexes grow into half of what the cap leaves free.
// Each member builds its own, so they can never be a reason to refuse a write.
func (m *Machine) hasRoomForOrders() bool {
	return m.orderBytes.Load() < int64(m.capacity-m.used())/2
}

// yieldOrders drops the ordered indexes once tuples need their room.
func (m *Machine) yieldOrders() {
	if bytes := m.orderBytes.Load(); bytes > 0 && bytes > int64(m.capacity-m.used()) {
		for _, sp := range m.spaces {
			sp.stored.DropOrders()
		}
	}
}
