package raftlog

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// minLogSize is how far the log grows before a snapshot replaces it. It grows
	// to the last snapshot's size if that is more, which bounds the rewriting.
	minLogSize = 8 << 20
	// entryOverhead is what an entry is charged besides its length.
	entryOverhead = 512
	// markEvery is how many bytes of the log lie between two places at which it can be cut.
	markEvery     = 256 << 10
	snapshotRetry = 5 * time.Second
)

// A footprint follows what a member keeps on disk, and says when a snapshot
// would be worth its cost. It is safe for concurrent use.
type footprint struct {
	mu       sync.Mutex
	snapshot int64 // the size of the last one
	// uncounted is the part of that which the machine's own size left out.
	uncounted int64
	live      int64 // the machine's size
	log       int64 // applied since the last snapshot
	applied   uint64
	marks     []uint64 // places in the log, markEvery bytes apart or one larger entry
	marked    []int64  // the value of total at each
	total     int64
}

// next estimates the size of a snapshot taken now. The caller holds mu.
func (f *footprint) next() int64 { return f.live + f.uncounted }

// add counts an entry after which the machine has the size live. It reports that a
// snapshot is due: the log has grown, or the store has shrunk to a third of what it keeps.
func (f *footprint) add(l *raft.Log, live int64) (due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	size := int64(len(l.Data)) + entryOverhead
	f.log, f.total, f.live, f.applied = f.log+size, f.total+size, live, l.Index
	if n := len(f.marks); n == 0 || f.total-f.marked[n-1] >= markEvery {
		f.marks, f.marked = append(f.marks, l.Index), append(f.marked, f.total)
	}
	return f.log > max(minLogSize, f.snapshot) || f.snapshot+f.log > minLogSize+3*f.next()
}

// captured notes that a snapshot covers the log so far.
func (f *footprint) captured() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log, f.snapshot = 0, min(f.snapshot, f.next())
}

// saved notes the size of a snapshot of a machine whose size was live.
func (f *footprint) saved(size, live int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshot, f.uncounted = size, max(size-live, 0)
}

// trailing returns how many entries stay after a snapshot. A few do, for members that are
// only a little behind. For one that is further behind, all do that cost less than a snapshot.
func (f *footprint) trailing(behind uint64) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := f.markWithin(minLogSize + f.next())
	f.marks, f.marked = slices.Delete(f.marks, 0, first), slices.Delete(f.marked, 0, first)
	if few := f.entriesFrom(f.markWithin(max(minLogSize, f.next()) / 4)); behind < few {
		return few
	}
	return f.entriesFrom(0)
}

// markWithin finds the first mark that is no more than size bytes from the log's end.
func (f *footprint) markWithin(size int64) int {
	i, _ := slices.BinarySearch(f.marked, f.total-size)
	return i
}

func (f *footprint) entriesFrom(mark int) uint64 {
	if mark == len(f.marks) {
		return 1
	}
	return f.applied - f.marks[mark] + 1
}

// needed is the larger of the last snapshot and the log since.
func (f *footprint) needed() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(f.snapshot, f.log)
}

// takeSnapshots bounds the log.
func (m *Member[R]) takeSnapshots(ctx context.Context) {
	for failures := 0; wake.On(ctx, m.fsm.due) == nil; {
		err := m.compact()
		if err == nil || errors.Is(err, raft.ErrNothingNewToSnapshot) {
			failures = 0
			continue
		}
		// One failure is usual while the members change.
		if failures++; failures == 2 {
			m.logger.Warn("the store's snapshots fail, so its log grows", "error", err)
		}
		if wake.After(ctx, snapshotRetry) == nil {
			m.fsm.due.Notify()
		}
	}
}

func (m *Member[R]) compact() error {
	var behind uint64
	for _, peer := range m.Peers() {
		if peer.Reachable {
			behind = max(behind, peer.Behind)
		}
	}
	settings := m.raft.ReloadableConfig()
	settings.TrailingLogs = m.fsm.footprint.trailing(behind)
	if err := m.raft.ReloadConfig(settings); err != nil {
		return err
	}
	select {
	case <-m.fsm.due: // asked for again since, and about to be met
	default:
	}
	before := m.fsm.footprint.needed()
	if err := m.raft.Snapshot().Error(); err != nil {
		return err
	}
	if before > 2*(m.fsm.footprint.needed()+minLogSize) {
		debug.FreeOSMemory() // An idle server would take minutes to give it back.
	}
	return nil
}
