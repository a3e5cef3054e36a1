package raftlog

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
)

const (
	// maxEntrySize is where a batch stops growing. It holds one command at least.
	maxEntrySize = 1 << 20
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

// lead commits batches and ticks until ctx ends, and then stops leading.
func (l *Log[R]) lead(ctx context.Context, clock *leaderClock) {
	defer l.setClock(nil)
	timer := time.NewTimer(pulse)
	defer timer.Stop()
	var (
		batch    []proposal[R]
		commands []string
		resume   bool
		written  = l.Written()
		looked   = clock.base
		tick     = clock.nextTick(clock.base, l.state.deadline())
	)
	for ctx.Err() == nil {
		batch, commands = l.takeBatch(batch, commands)
		if !written && len(commands) > 0 {
			if err := l.admitFirstWrite(ctx); err != nil {
				finish(batch, nil, err)
				continue
			}
		}
		now := clock.now()
		resume = resume || tick != lease.Forever && now-looked > stall
		looked = now
		if len(batch) == 0 && now < tick {
			l.idle(ctx, timer, now, tick)
			continue
		}
		results, err := l.commit(&logEntry{time: now, resume: resume, commands: commands})
		if err != nil {
			// Renewals are failing too.
			resume, tick = true, clock.now()+pulse
		} else {
			resume, tick = false, clock.nextTick(now, l.state.deadline())
			if !written && len(commands) > 0 {
				written = true
				l.notify()
			}
		}
		finish(batch, results, err)
	}
}

func (l *Log[R]) idle(ctx context.Context, timer *time.Timer, now, tick time.Duration) {
	var due <-chan time.Time
	if tick != lease.Forever {
		timer.Reset(min(tick-now, pulse))
		due = timer.C
	}
	select {
	case <-l.work:
	case <-due:
	case <-ctx.Done():
	}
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

// finish answers a batch. Results are those of its commands, without barriers.
func finish[R any](batch []proposal[R], results []R, err error) {
	for _, p := range batch {
		var result R
		if err == nil && p.command != "" {
			result, results = results[0], results[1:]
		}
		p.done(result, err)
	}
}
