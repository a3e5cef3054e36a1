package raftlog

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

// An fsm is the state as Raft sees it. It also says when a snapshot is due.
type fsm[R any] struct {
	state *state[R]
	due   wake.Signal
	// applied is the index of the last entry, and advanced is notified when it rises.
	applied  atomic.Uint64
	advanced wake.Signal
	// restored is told the version of each snapshot that the leader sends.
	restored func(wire.Version) error

	halted chan struct{} // closed once cause is set
	cause  error

	footprint footprint
}

func newFSM[R any](s *state[R]) *fsm[R] {
	return &fsm[R]{state: s, due: wake.NewSignal(), advanced: wake.NewSignal(), halted: make(chan struct{})}
}

// halt ends the applying of entries. Passing over one would leave this member with a state of its own.
func (f *fsm[R]) halt(l *raft.Log, cause error) error {
	f.cause = fmt.Errorf("%w: log entry %d needs a newer Djinn: %w", ErrHalted, l.Index, cause)
	close(f.halted)
	return f.cause
}

func (f *fsm[R]) err() error {
	if wake.IsClosed(f.halted) {
		return f.cause
	}
	return nil
}

// Apply returns the commands' results, or an error.
func (f *fsm[R]) Apply(l *raft.Log) any {
	if err := f.err(); err != nil {
		return err
	}
	e, term, err := decodeEntry(l.Data)
	if err != nil {
		return f.halt(l, err)
	}
	defer func() {
		f.pass(l.Index)
		if f.footprint.add(l, f.state.size()) {
			f.due.Notify()
		}
	}()
	if term != l.Term {
		// Its author lost the lead and won it back meanwhile. The old clock ran
		// on through that, and could end the other leader's leases early.
		return ErrNotLeader
	}
	results, err := f.state.apply(e)
	if err != nil {
		return f.halt(l, err)
	}
	return results
}

func (f *fsm[R]) pass(index uint64) {
	if f.err() == nil {
		f.applied.Store(index)
		f.advanced.Notify()
	}
}

// StoreConfiguration changes no state. Without it, Raft refuses snapshots from
// a change of members until the next command.
func (f *fsm[R]) StoreConfiguration(index uint64, _ raft.Configuration) { f.pass(index) }

func (f *fsm[R]) Restore(source io.ReadCloser) error {
	defer source.Close()
	size, err := f.state.restore(source)
	if err != nil {
		return err
	}
	f.footprint.captured()
	f.footprint.saved(size, f.state.size())
	if f.restored == nil {
		return nil
	}
	return f.restored(f.state.version.Load())
}

func (f *fsm[R]) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.err(); err != nil {
		return nil, err // It would claim to hold the entries that were not applied.
	}
	f.footprint.captured()
	return fsmSnapshot[R]{f, f.state.size(), f.state.snapshot()}, nil
}

type fsmSnapshot[R any] struct {
	fsm   *fsm[R]
	live  int64
	write func(io.Writer) error
}

func (s fsmSnapshot[R]) Persist(sink raft.SnapshotSink) error {
	counter := &countingWriter{Writer: sink}
	if err := s.write(counter); err != nil {
		return err
	}
	s.fsm.footprint.saved(counter.n, s.live)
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
