package raftlog

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

// Barrier returns nil once this member's machine is sure to hold every command
// acknowledged before the call, and no lease that had ended by then, so that reading it is
// linearizable. It fails with ErrNotLeader on any member that cannot prove that it leads.
// It is free on a lone member, and otherwise costs a round trip to a majority.
func (l *Log[R]) Barrier(ctx context.Context) error {
	l.mu.Lock()
	clock := l.clock
	l.mu.Unlock()
	if clock == nil {
		return ErrNotLeader
	}
	var err error
	alone := l.alone()
	if l.state.deadline() <= clock.now() {
		// The read joins the entry that is due. It must not just pass over what has ended:
		// the next leader goes on from the logged time, and would show it again.
		_, err = l.Propose(ctx, "")
	} else if !alone {
		err = l.readIndex(ctx)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil && !alone: // A lone member is read even while its disk is full.
		return fault.Errorf(ErrNotLeader, "%v", err)
	}
	return nil
}

// A readQueue lets the reads that wait at the same time share one round of heartbeats.
type readQueue struct {
	waiting wake.Signal
	// progress is notified when a member answers, and when an entry is applied.
	progress wake.Signal

	mu   sync.Mutex
	next *readRound // has not begun
}

type readRound struct {
	done chan struct{} // closed once err is set
	err  error
}

func (q *readQueue) join() *readRound {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &readRound{done: make(chan struct{})}
		q.waiting.Notify()
	}
	return q.next
}

func (q *readQueue) begin() (round *readRound) {
	q.mu.Lock()
	defer q.mu.Unlock()
	round, q.next = q.next, nil
	return round
}

func (m *Member[R]) awaitReadIndex(ctx context.Context) error {
	round := m.reads.join()
	select {
	case <-round.done:
		return round.err
	case <-m.disk.closing:
		return ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Member[R]) serveReads(ctx context.Context) {
	for wake.On(ctx, m.reads.waiting) == nil {
		round := m.reads.begin()
		round.err = m.reachReadIndex(ctx)
		close(round.done)
	}
}

// reachReadIndex proves that this member still led at some moment after the call, and
// waits until it has applied what was committed then. It trusts no clock.
func (m *Member[R]) reachReadIndex(ctx context.Context) error {
	term, index, round := m.term.Load(), m.raft.CommitIndex(), m.transport.round.Add(1)
	// VerifyLeader has the heartbeats sent at once, but proves nothing: it counts
	// answers to requests that left before it was called, and members that have no vote.
	if m.raft.State() != raft.Leader || m.raft.VerifyLeader().Error() != nil {
		return ErrNotLeader
	}
	for {
		leading, changed := m.Leading()
		if !leading || m.raft.CurrentTerm() != term {
			return ErrNotLeader
		}
		if m.majorityAnswered(term, round) && m.fsm.applied.Load() >= index {
			return nil
		}
		select {
		case <-m.reads.progress:
		case <-changed:
		case <-ctx.Done():
			return ErrNotLeader
		}
	}
}

// majorityAnswered reports whether most voters were still in term when they answered a request of round, or a later one.
func (m *Member[R]) majorityAnswered(term, round uint64) bool {
	voters, answered, self := 0, 0, serverID(m.id)
	for _, server := range m.servers() {
		if server.Suffrage != raft.Voter {
			continue
		}
		voters++
		if p := m.transport.progress(server.ID); server.ID == self || p.followedTerm == term && p.followedRound >= round {
			answered++
		}
	}
	return answered > voters/2
}
