package raftlog

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
)

const (
	// maxEntrySize is where a batch stops growing. It holds one command at least.
	maxEntrySize = 1 << 20
	// maxEntriesInFlight bounds the entries that a leader has proposed and not yet applied.
	maxEntriesInFlight = 8
	// pulse is how often a leader with deadlines looks at the clock.
	pulse = 250 * time.Millisecond
	// stall is the gap between two looks after which holders are given grace.
	stall = time.Second
	// maxUnlogged bounds the time that a crash can add to a lease.
	maxUnlogged = time.Minute
)

// A leaderClock runs for as long as this member leads, and goes on from the last
// logged time. The time between leaders is not counted, so no lease ends early.
type leaderClock struct {
	base  time.Duration
	start time.Time
}

func newLeaderClock(base time.Duration) *leaderClock {
	return &leaderClock{base: base, start: time.Now()}
}

func (clock *leaderClock) now() time.Duration { return clock.base + time.Since(clock.start) }

// nextTick is when to log the time although no command has come. A new leader
// logs it often, so that leases run out however briefly leaders last.
func (clock *leaderClock) nextTick(logged, deadline time.Duration) time.Duration {
	if deadline == lease.Forever {
		return lease.Forever
	}
	return min(deadline, logged+min(max(logged-clock.base, pulse), maxUnlogged))
}

// An outcome waits until an entry is durable and applied, and returns its commands' results.
type outcome[R any] func() ([]R, error)

// A pendingEntry is one that has been proposed.
type pendingEntry[R any] struct {
	batch       []proposal[R]
	hasCommands bool
	outcome     outcome[R]
	err         error
}

// A leader is the state of the loop that turns waiting commands into entries. It starts an entry
// when its own disk has taken the one before, so all commands that came during a sync share the next.
type leader[R any] struct {
	*Log[R]
	clock *leaderClock
	timer *time.Timer

	proposed, answered chan pendingEntry[R]
	inFlight           []time.Duration // the entries' times, oldest first
	storing            bool            // the newest has yet to reach this member's disk

	// Slices to use again.
	batch    []proposal[R]
	commands []string

	written, resume bool
	looked, tick    time.Duration
}

// lead commits batches and ticks until ctx ends, and then stops leading.
func (l *Log[R]) lead(ctx context.Context, clock *leaderClock) {
	ld := &leader[R]{
		Log: l, clock: clock, timer: time.NewTimer(pulse),
		proposed: make(chan pendingEntry[R], maxEntriesInFlight), answered: make(chan pendingEntry[R], maxEntriesInFlight),
		written: l.Written(), looked: clock.base, tick: clock.nextTick(clock.base, l.state.deadline()),
	}
	var answering sync.WaitGroup
	answering.Go(func() {
		written := l.Written()
		for e := range ld.proposed {
			ld.answered <- l.answer(e, &written)
		}
	})
	for ctx.Err() == nil {
		ld.step(ctx)
	}
	ld.timer.Stop()
	close(ld.proposed)
	answering.Wait()
	l.setClock(nil)
}

// step proposes one entry, or waits for something to change.
func (ld *leader[R]) step(ctx context.Context) {
	for len(ld.answered) > 0 {
		ld.settle(<-ld.answered)
	}
	// The first write goes alone, so that it is admitted once.
	if n := len(ld.inFlight); n == maxEntriesInFlight || n > 0 && (ld.storing || !ld.written) {
		ld.wait(ctx, nil, nil)
		return
	}
	ld.batch, ld.commands = ld.takeBatch(ld.batch, ld.commands)
	if !ld.written && len(ld.commands) > 0 {
		if err := ld.admitFirstWrite(ctx); err != nil {
			finish(ld.batch, nil, err)
			return
		}
	}
	now := ld.look()
	switch {
	case len(ld.batch) > 0, len(ld.inFlight) == 0 && now >= ld.tick:
		ld.propose(now)
	case len(ld.inFlight) > 0, ld.tick == lease.Forever: // What is in flight may move the tick.
		ld.wait(ctx, ld.work, nil)
	default:
		ld.timer.Reset(min(ld.tick-now, pulse))
		ld.wait(ctx, ld.work, ld.timer.C)
	}
}

// look reads the clock, and notes a stall: this member did not run, or holders got no answers.
func (ld *leader[R]) look() time.Duration {
	now := ld.clock.now()
	if ld.tick != lease.Forever && now-ld.looked > stall || len(ld.inFlight) > 0 && now-ld.inFlight[0] > stall {
		ld.resume = true
	}
	ld.looked = now
	return now
}

// applyAlone makes an entry of p, for the one who has borrowed an idle leader, unless other commands come first.
func (ld *leader[R]) applyAlone(p proposal[R]) bool {
	ld.mu.Lock()
	waiting := len(ld.queue)
	ld.mu.Unlock()
	if waiting > 0 || !ld.written || len(p.command) > maxEntrySize {
		return false
	}
	defer func() {
		if p := recover(); p != nil { // The borrower might recover, and leave a half-applied entry being served.
			go panic(fmt.Sprintf("%v\n%s", p, debug.Stack()))
			select {}
		}
	}()
	tick := ld.tick
	ld.batch, ld.commands = append(ld.batch[:0], p), append(ld.commands[:0], p.command)
	if ld.propose(ld.look()); ld.tick < tick {
		ld.work.Notify()
	}
	clear(ld.batch)
	clear(ld.commands)
	return true
}

func (ld *leader[R]) wait(ctx context.Context, work <-chan struct{}, due <-chan time.Time) {
	if ld.idle != nil { // With no disk, nothing is in flight.
		ld.idle <- ld
		defer func() { <-ld.idle }()
	}
	select {
	case <-work:
	case <-due:
	case <-ld.stored:
		ld.storing = false
	case e := <-ld.answered:
		ld.settle(e)
	case <-ctx.Done():
	}
}

func (ld *leader[R]) propose(now time.Duration) {
	select {
	case <-ld.stored: // of an earlier entry
	default:
	}
	e := pendingEntry[R]{batch: ld.batch, hasCommands: len(ld.commands) > 0}
	e.outcome = ld.commit(&logEntry{time: now, resume: ld.resume, commands: ld.commands})
	ld.inFlight, ld.batch, ld.storing, ld.resume = append(ld.inFlight, now), nil, true, false
	if ld.stored == nil {
		ld.settle(ld.answer(e, &ld.written)) // With no disk, there is nothing to wait for.
	} else {
		ld.proposed <- e
	}
}

// answer waits for an entry, and gives its proposers their results.
func (l *Log[R]) answer(e pendingEntry[R], written *bool) pendingEntry[R] {
	var results []R
	if results, e.err = e.outcome(); e.err == nil && e.hasCommands && !*written {
		*written = true
		l.notify()
	}
	finish(e.batch, results, e.err)
	return e
}

// settle counts the oldest entry in flight as answered.
func (ld *leader[R]) settle(e pendingEntry[R]) {
	now := ld.look()
	if e.err != nil {
		// Renewals are failing too.
		ld.resume, ld.tick = true, now+pulse
	} else {
		ld.tick = ld.clock.nextTick(ld.inFlight[0], ld.state.deadline())
		ld.written = ld.written || e.hasCommands
	}
	ld.inFlight, ld.batch = slices.Delete(ld.inFlight, 0, 1), e.batch
}

func (l *Log[R]) admitFirstWrite(ctx context.Context) error {
	l.mu.Lock()
	admit := l.admit
	l.mu.Unlock()
	if admit == nil {
		return nil
	}
	return admit(ctx)
}

// takeBatch moves the head of the queue into the last batch's slices.
func (l *Log[R]) takeBatch(batch []proposal[R], commands []string) ([]proposal[R], []string) {
	clear(batch)
	clear(commands)
	batch, commands = batch[:0], commands[:0]
	l.mu.Lock()
	defer l.mu.Unlock()
	size := 0
	for _, p := range l.queue {
		if size >= maxEntrySize {
			break
		}
		size += len(p.command) + queueOverhead
		batch = append(batch, p)
		if p.command != "" {
			commands = append(commands, p.command)
		}
	}
	left := copy(l.queue, l.queue[len(batch):])
	clear(l.queue[left:])
	l.queue, l.queued = l.queue[:left], l.queued-size
	return batch, commands
}

// finish answers a batch. Results are those of the proposals that have a command.
func finish[R any](batch []proposal[R], results []R, err error) {
	for _, p := range batch {
		var result R
		if err == nil && p.command != "" {
			result, results = results[0], results[1:]
		}
		p.done(result, err)
	}
}
