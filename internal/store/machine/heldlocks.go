package machine

import (
	"time"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// MaxLockDelay bounds how long a new epoch keeps a lock from everyone.
const MaxLockDelay = time.Minute

// A HeldLock is a lock and its holder.
type HeldLock struct {
	Name, Label string
	Token       uint64
	// Term is the longest lease that the holder, or anyone in line, asked for.
	Term time.Duration
}

// HeldLocks lists the locks that are held.
func (m *Machine) HeldLocks() (held []HeldLock) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, saved := range m.held.All(m.now) {
		if l, isLock := saved.Value.(*lock); isLock {
			term := saved.State.Term
			for _, w := range l.queue {
				term = max(term, w.op.Term)
			}
			held = append(held, HeldLock{l.name, l.label, l.token, term})
		}
	}
	return held
}

// Delay follows Begin. It keeps the locks of the epoch before from everyone for
// one more term, since a holder that is cut off cannot be told that it has lost one.
func (m *Machine) Delay(locks []HeldLock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, held := range locks {
		l := m.lock(held.Name)
		l.token, l.label = held.Token, held.Label
		// The seed is made once and then copied, so a random ID does no harm. Nobody can renew it.
		m.held.Grant(wire.NewLeaseID(), l, min(held.Term, MaxLockDelay), m.now)
	}
}

// LockOf returns the name of the lock that a lease holds, if it holds one.
func (m *Machine) LockOf(id leasing.ID) (name string, held bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	h, _, _ := m.held.Get(id, m.now)
	if l, isLock := h.(*lock); isLock {
		return l.name, true
	}
	return "", false
}
