package reading

import (
	"strings"
	"sync"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

// anyType stands for the service type of a query that names none.
const anyType = ""

// idleWatchers lets a change wake only the watchers of its item's types.
type idleWatchers struct {
	mu     sync.Mutex // held while Changes grows
	byType map[string]*idleGroup
	warmAt uint64 // as it was at the last change
}

// An idleGroup is the watchers of one type that have read every change.
type idleGroup struct {
	serviceType string
	watchers    int
	woken       chan struct{}
	// wokenBy is the number of the first change that may concern them, or 0.
	wokenBy uint64
}

// Append adds a change that counts as size bytes, and tells the watchers that it may concern.
// If WarmAt has moved, that is all of them.
func (r *Reader[R]) Append(c Change[R], size int) {
	idle := &r.idle
	idle.mu.Lock()
	defer idle.mu.Unlock()
	seq := r.Changes.Append(c, size)
	if warmAt := r.WarmAt.Load(); warmAt != idle.warmAt {
		idle.warmAt = warmAt
		for name := range idle.byType {
			idle.wake(name, seq)
		}
	}
	idle.wake(anyType, seq)
	room := catalog.BorrowRoom()
	defer room.Release()
	for _, rev := range [...]*Revision[R]{c.Before, c.After} {
		if rev != nil && len(idle.byType) > 0 {
			idle.wakeWatchersOf(rev.Listing(room), seq)
		}
	}
}

func (idle *idleWatchers) wakeWatchersOf(it *catalog.Item, seq uint64) {
	for _, name := range it.Types {
		for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '/') {
			idle.wake(name[:end], seq)
		}
	}
}

func (idle *idleWatchers) wake(serviceType string, seq uint64) {
	if g := idle.byType[serviceType]; g != nil {
		g.wokenBy = seq
		close(g.woken)
		delete(idle.byType, serviceType)
	}
}

// joinIdle returns the group in which to wait for the changes after seq, or nil if there are some already.
func (r *Reader[R]) joinIdle(q *catalog.Query, seq uint64) *idleGroup {
	idle, name := &r.idle, anyType
	if len(q.Types) > 0 {
		name = q.Types[0]
	}
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if r.Changes.Last() != seq {
		return nil
	}
	g := idle.byType[name]
	if g == nil {
		if idle.byType == nil {
			idle.byType = map[string]*idleGroup{}
		}
		g = &idleGroup{serviceType: name, woken: make(chan struct{})}
		idle.byType[name] = g
	}
	g.watchers++
	return g
}

// leaveIdle returns the number of the change up to which none has concerned g.
func (r *Reader[R]) leaveIdle(g *idleGroup) (seq uint64) {
	r.idle.mu.Lock()
	defer r.idle.mu.Unlock()
	if g.wokenBy != 0 {
		return g.wokenBy - 1
	}
	if g.watchers--; g.watchers == 0 {
		delete(r.idle.byType, g.serviceType)
	}
	return r.Changes.Last()
}
