package raftlog

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// minLogSize is how far the log grows before a snapshot replaces it. It grows
	// to the last snapshot's size if that is more, which bounds the rewriting.
	minLogSize = 8 << 20
	// entryOverhead is what an entry is charged besides its length.
	entryOverhead = 512
)

// An fsm is the state as Raft sees it. It also says when a snapshot is due.
type fsm[R any] struct {
	state *state[R]
	due   wake.Signal

	// logSize and logEntries count what was applied since the last snapshot.
	logSize, logEntries atomic.Int64
	snapshotSize        atomic.Int64
}

func newFSM[R any](s *state[R]) *fsm[R] {
	return &fsm[R]{state: s, due: wake.NewSignal()}
}

// Apply returns the commands' results, or ErrNotLeader.
func (f *fsm[R]) Apply(l *raft.Log) any {
	e, term, err := decodeEntry(l.Data)
	if err != nil {
		// Passing over it would leave this member with a state of its own.
		panic(fmt.Sprintf("the store's log entry %d needs a newer Djinn: %v", l.Index, err))
	}
	f.logEntries.Add(1)
	if f.logSize.Add(int64(len(l.Data))+entryOverhead) > max(minLogSize, f.snapshotSize.Load()) {
		f.due.Notify()
	}
	if term != l.Term {
		// Its author lost the lead and won it back meanwhile. The old clock ran
		// on through that, and could end the other leader's leases early.
		return ErrNotLeader
	}
	return f.state.apply(e)
}

// StoreConfiguration has nothing to do. Without it, Raft refuses snapshots from
// a change of members until the next command.
func (*fsm[R]) StoreConfiguration(uint64, raft.Configuration) {}

func (f *fsm[R]) Restore(source io.ReadCloser) error {
	defer source.Close()
	snapshot, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	f.logSize.Store(0)
	f.snapshotSize.Store(int64(len(snapshot)))
	return f.state.restore(snapshot)
}

func (f *fsm[R]) Snapshot() (raft.FSMSnapshot, error) {
	f.logSize.Store(0)
	f.logEntries.Store(0)
	return fsmSnapshot[R]{f, f.state.snapshot()}, nil
}

type fsmSnapshot[R any] struct {
	fsm   *fsm[R]
	write func(io.Writer) error
}

func (s fsmSnapshot[R]) Persist(sink raft.SnapshotSink) error {
	counter := &countingWriter{Writer: sink}
	if err := s.write(counter); err != nil {
		return err
	}
	s.fsm.snapshotSize.Store(counter.n)
	return nil
}

func (fsmSnapshot[R]) Release() {}

type countingWriter struct {
	io.Writer
	n int64
}

func (w *countingWriter) Write(b []byte) (int, error) {
	w.n += int64(len(b))
	return w.Writer.Write(b)
}
