package raftlog

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// MaxCommandSize bounds one command, in bytes.
	MaxCommandSize = 2 * remote.MaxFrameSize
	// maxQueued bounds the bytes that wait for a place in the log.
	maxQueued = 256 << 20
	// queueOverhead is what a waiting command is charged besides its length.
	queueOverhead = 128
)

// A Log orders commands and applies them to a [Machine]. Commands that wait at
// the same time share one entry, and so one write to disk. It is safe for
// concurrent use.
type Log[R any] struct {
	state *state[R]
	// commit starts to make an entry durable and to apply it. Entries keep the order of the calls.
	commit func(*logEntry) outcome[R]
	// stored is notified when this member's disk is done with an entry. It is nil if there is no disk.
	stored wake.Signal
	// readIndex returns once a member that is not alone may be read.
	readIndex func(context.Context) error
	// alone reports that no other member could have taken over.
	alone func() bool
	// lacking names the members that keep the store below a version.
	lacking func(wire.Version) []string

	// idle holds the leader of a log in memory while its loop waits. Whoever takes it may lead, and puts it back.
	idle chan *leader[R]

	work    wake.Signal // for the leader's loop
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex // guards the rest
	queue   []proposal[R]
	queued  int
	clock   *leaderClock // nil unless this member leads
	changed wake.Broadcast
	admit   func(context.Context) error
}

// A proposal with no command only has an entry logged.
type proposal[R any] struct {
	command string
	done    func(R, error)
}

// OpenMemory returns a log that keeps nothing and always leads. It drives the contents' machine.
func OpenMemory[R any](contents *Contents[R]) *Log[R] {
	s := contents.take()
	l, ctx := newLog(context.Background(), s)
	s.due.Store(int64(s.machine.Deadline()))
	l.commit = func(e *logEntry) outcome[R] { return func() ([]R, error) { return s.apply(e) } }
	l.alone, l.idle = func() bool { return true }, make(chan *leader[R], 1)
	clock := newLeaderClock(s.header.Now)
	l.setClock(clock)
	l.workers.Go(func() { l.lead(ctx, clock) })
	return l
}

// newLog returns a log that does not lead, and a context that ends at its Close.
func newLog[R any](ctx context.Context, s *state[R]) (*Log[R], context.Context) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &Log[R]{state: s, work: wake.NewSignal(), stop: stop}, ctx
}

// Submit queues a command, which must not be empty, and returns at once.
// Commands run in the order submitted, but one may fail and a later one run.
// It calls done exactly once: with the result when the command is durable and applied,
// or with an error, perhaps before Submit returns. Done must not block, but may call Submit.
//
// After remote.ErrOutcomeUnknown the command may have run, or may yet. After
// any other error it has not and will not.
func (l *Log[R]) Submit(command string, done func(R, error)) {
	if err := l.enqueue(proposal[R]{command, done}); err != nil {
		var none R
		done(none, err)
	}
}

// SubmitHere is Submit, but a log in memory that has nothing else to do applies the
// command before it returns. That spares two switches between goroutines.
func (l *Log[R]) SubmitHere(command string, done func(R, error)) {
	select {
	case ld := <-l.idle:
		applied := ld.applyAlone(proposal[R]{command, done})
		if l.idle <- ld; applied {
			return
		}
	default:
	}
	l.Submit(command, done)
}

func (l *Log[R]) enqueue(p proposal[R]) error {
	if len(p.command) > MaxCommandSize {
		return fault.Limit("store command size", len(p.command), MaxCommandSize)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clock == nil {
		return ErrNotLeader
	}
	queued := l.queued + len(p.command) + queueOverhead
	if queued > maxQueued {
		return fault.Limit("bytes waiting for the store's log", queued, maxQueued)
	}
	l.queue, l.queued = append(l.queue, p), queued
	if len(l.queue) == 1 {
		l.work.Notify()
	}
	return nil
}

// Propose is Submit for a caller that waits. If ctx ends first, the error
// matches both ctx's and remote.ErrOutcomeUnknown.
func (l *Log[R]) Propose(ctx context.Context, command string) (R, error) {
	type answer struct {
		result R
		err    error
	}
	done := make(chan answer, 1)
	l.Submit(command, func(result R, err error) { done <- answer{result, err} })
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		var none R
		return none, fmt.Errorf("%w: %w", remote.ErrOutcomeUnknown, ctx.Err())
	}
}

// Leading says whether this member accepts commands, and returns a channel
// that closes when that changes, or when a first command has run. A member
// leads only once its machine holds everything that earlier leaders acknowledged.
func (l *Log[R]) Leading() (leading bool, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clock != nil, l.changed.Next()
}

// Now is the logged time: running on the leader, and that of the last entry
// elsewhere. A machine must not call it.
func (l *Log[R]) Now() time.Duration {
	l.mu.Lock()
	clock := l.clock
	l.mu.Unlock()
	if clock != nil {
		return clock.now()
	}
	return l.state.current().Now
}

// Unlogged is how far Now has run past the last entry. A machine must not call it.
func (l *Log[R]) Unlogged() time.Duration { return max(l.Now()-l.state.current().Now, 0) }

// Identity names the store. A machine must not call it.
func (l *Log[R]) Identity() Identity { return l.state.current().Identity }

// Snapshot captures the state, and returns a function that writes it out.
func (l *Log[R]) Snapshot() func(io.Writer) error { return l.state.snapshot() }

// Written reports whether any command has ever run.
func (l *Log[R]) Written() bool { return l.state.current().Written }

// GuardFirstWrite holds back the commands of a log that was never written
// until admit returns. If that fails, they fail with its error.
func (l *Log[R]) GuardFirstWrite(admit func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.admit = admit
}

// setClock starts to lead or, given nil, stops and refuses what waits.
func (l *Log[R]) setClock(clock *leaderClock) {
	l.mu.Lock()
	refused := l.queue
	l.clock, l.queue, l.queued = clock, nil, 0
	l.changed.Notify()
	l.mu.Unlock()
	finish(refused, nil, ErrNotLeader)
}

func (l *Log[R]) notify() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.Notify()
}

// Close fails the commands that wait, and stops.
func (l *Log[R]) Close() error {
	l.stop()
	l.workers.Wait()
	return nil
}
