package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// voteTimeout is how long a participant has to vote, restarts included.
	voteTimeout = 15 * time.Second
	// abortTimeout is how long participants are told of an abort. One that misses
	// it finds out by asking, since an unknown transaction counts as aborted.
	abortTimeout = 30 * time.Second
	// callTimeout bounds one call to a participant or a manager.
	callTimeout = 10 * time.Second
	// inquiryInterval is how often a participant asks after an unfinished transaction.
	inquiryInterval = time.Second
)

// coordinate does the talking of two-phase commit for one transaction. All that it
// knows is in the machine, so a new leader carries on from any step.
func (s *Service) coordinate(ctx context.Context, id uuid.UUID) {
	since := time.Now()
	for round := range backoff.Attempts(ctx, shortestPause, time.Second) {
		t, ok := s.machine.PendingTxn(id)
		var next command
		switch {
		case !ok:
			return
		case t.Foreign:
			next.Finish = s.inquire(ctx, t, &since)
			round.Progressed() // The inquiry has its own pause.
		case t.State == wire.Voting:
			next.Decide = s.collectVotes(ctx, t)
		default:
			next.Told = s.tell(ctx, t, since)
		}
		if ctx.Err() == nil && cmp.Or(next.Finish, next.Decide, next.Told) != nil {
			if _, err := s.propose(ctx, next); err == nil {
				round.Progressed()
			}
		}
	}
}

func callParticipant[R any](ctx context.Context, s *Service, t machine.PendingTxn, p wire.Participant, method string) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var target remote.Target
	if p.Store {
		target = s.stores.Client(p.ID.String())
	} else {
		target = s.lookup.Service(lookup.ByID(p.ID))
	}
	return remote.Call[R](ctx, target, method, wire.Notice{Ref: t.Ref, CrashCount: p.CrashCount}, remote.Idempotent)
}

// collectVotes asks all participants at once, and stops at the first refusal.
func (s *Service) collectVotes(ctx context.Context, t machine.PendingTxn) *machine.Outcome {
	ctx, cancel := context.WithTimeout(ctx, voteTimeout)
	defer cancel()
	votes := make([]wire.State, len(t.Participants))
	var asking sync.WaitGroup
	for i, p := range t.Participants {
		asking.Go(func() {
			if votes[i] = s.askVote(ctx, t, p); votes[i] != wire.Prepared && votes[i] != wire.NotChanged {
				cancel()
			}
		})
	}
	asking.Wait()
	decision := &machine.Outcome{ID: t.Ref.ID, State: wire.Committed}
	for i, vote := range votes {
		if vote == wire.NotChanged {
			decision.Done = append(decision.Done, t.Participants[i].ID)
		} else if vote != wire.Prepared {
			decision.State = wire.Aborted
		}
	}
	return decision
}

func (s *Service) askVote(ctx context.Context, t machine.PendingTxn, p wire.Participant) (vote wire.State) {
	err := ctx.Err()
	for range backoff.Attempts(ctx, shortestPause, time.Second) {
		if vote, err = callParticipant[wire.State](ctx, s, t, p, wire.MethodPrepare); err == nil {
			return vote
		}
		if !isTransient(err) {
			break
		}
	}
	s.logger.Debug("a participant did not vote", "txn", t.Ref.ID, "participant", p.ID, "err", err)
	return wire.Aborted
}

// isTransient tells a participant that could not be asked from one that failed.
func isTransient(err error) bool {
	return slices.ContainsFunc([]error{
		remote.ErrUnreachable, remote.ErrOutcomeUnknown, context.DeadlineExceeded, lookup.ErrNoMatch, lookup.ErrNoRegistrar,
		wire.ErrAgain,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// tell passes the decision on, and returns who has heard it, or nil if nobody has.
func (s *Service) tell(ctx context.Context, t machine.PendingTxn, since time.Time) *machine.Outcome {
	method, giveUp := wire.MethodCommit, false
	if t.State == wire.Aborted {
		method, giveUp = wire.MethodAbort, time.Since(since) > abortTimeout
	}
	heard := make([]bool, len(t.Participants))
	var telling sync.WaitGroup
	for i, p := range t.Participants {
		telling.Go(func() {
			_, err := callParticipant[struct{}](ctx, s, t, p, method)
			heard[i] = giveUp || err == nil || errors.Is(err, wire.ErrUnknownTxn)
		})
	}
	telling.Wait()
	told := &machine.Outcome{ID: t.Ref.ID}
	for i, p := range t.Participants {
		if heard[i] {
			told.Done = append(told.Done, p.ID)
		}
	}
	if told.Done == nil {
		return nil
	}
	return told
}

// inquire waits a while, and asks the manager about work that is still here. It
// returns the way to finish it, or nil. Work that has not voted is given up once
// the manager has been silent for the transaction's term; prepared work never is.
func (s *Service) inquire(ctx context.Context, t machine.PendingTxn, lastHeard *time.Time) *machine.Outcome {
	if wake.After(ctx, inquiryInterval) != nil {
		return nil
	}
	if _, still := s.machine.PendingTxn(t.Ref.ID); !still {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.stores.Client(t.Ref.Manager.String()).Query(ctx, wire.Op{Kind: wire.Status, Ref: &t.Ref})
	state := reply.More().State
	switch {
	case state == wire.Committed, state == wire.Aborted:
		return &machine.Outcome{ID: t.Ref.ID, State: state}
	case errors.Is(err, wire.ErrUnknownTxn) && !t.Restored:
		return &machine.Outcome{ID: t.Ref.ID, State: wire.Aborted}
	case err == nil:
		*lastHeard = time.Now()
	case t.State == wire.Active && (errors.Is(err, wire.ErrInDoubt) || time.Since(*lastHeard) > t.Term):
		return &machine.Outcome{ID: t.Ref.ID, State: wire.Active}
	}
	return nil
}
