package machine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/store/client"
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

// A coordinator does the talking of two-phase commit for the leader. All that it
// knows is in the machine, so a new leader carries on from any step.
type coordinator struct {
	service *Service
	lookup  *lookup.Client
	stores  *client.Pool
	logger  *slog.Logger
}

// A duty is what one transaction needs from this store next.
type duty struct {
	ref          wire.Ref
	state        wire.State
	participants []wire.Participant

	foreign bool
	term    time.Duration
	// restored says that the work is from an earlier epoch of this store, and may
	// have been finished since the backup was taken.
	restored bool
}

// pendingDuties lists the transactions that need the coordinator.
func (m *Machine) pendingDuties() (ids []uuid.UUID) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for id, t := range m.txns {
		if t.state != wire.Active {
			ids = append(ids, id)
		}
	}
	for id, w := range m.works {
		if w.foreign {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m *Machine) duty(id uuid.UUID) (duty, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if t := m.txns[id]; t != nil {
		return duty{ref: t.ref, state: t.state, participants: slices.Clone(t.participants)}, t.state != wire.Active
	}
	w := m.works[id]
	if w == nil {
		return duty{}, false
	}
	d := duty{ref: w.ref, state: wire.Active, foreign: true, term: w.term, restored: w.serial <= m.epoch}
	if w.frozen {
		d.state = wire.Prepared
	}
	return d, true
}

// lead keeps one goroutine on each duty.
func (c *coordinator) lead(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var busy sync.Map
	machine := c.service.machine
	for {
		for _, id := range machine.pendingDuties() {
			if _, begun := busy.LoadOrStore(id, true); begun {
				continue
			}
			running.Go(func() {
				c.attend(ctx, id)
				busy.Delete(id)
				if _, again := machine.duty(id); again {
					machine.callCoordinator()
				}
			})
		}
		select {
		case <-machine.duties:
		case <-ctx.Done():
			return
		}
	}
}

// attend takes one transaction through its steps.
func (c *coordinator) attend(ctx context.Context, id uuid.UUID) {
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	since := time.Now()
	for ctx.Err() == nil {
		d, ok := c.service.machine.duty(id)
		var next step
		switch {
		case !ok:
			return
		case d.foreign:
			next.Finish = c.inquire(ctx, d, &since)
		case d.state == wire.Voting:
			next.Decide = c.collectVotes(ctx, d)
		default:
			next.Told = c.tell(ctx, d, since)
		}
		if ctx.Err() == nil && (next.Finish != nil || next.Decide != nil || next.Told != nil) {
			if _, err := c.service.propose(ctx, next); err == nil {
				continue
			}
		}
		if !d.foreign {
			_ = pause.Wait(ctx, nil) // The loop checks ctx.
		}
	}
}

func callParticipant[R any](ctx context.Context, c *coordinator, d duty, p wire.Participant, method string) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var target remote.Target
	if p.Store {
		target = c.stores.Client(p.ID.String())
	} else {
		target = c.lookup.Service(lookup.ByID(p.ID))
	}
	return remote.Call[R](ctx, target, method, wire.Notice{Ref: d.ref, CrashCount: p.CrashCount}, remote.Idempotent)
}

// collectVotes asks all participants at once, and stops at the first refusal.
func (c *coordinator) collectVotes(ctx context.Context, d duty) *outcome {
	ctx, cancel := context.WithTimeout(ctx, voteTimeout)
	defer cancel()
	votes := make([]wire.State, len(d.participants))
	var asking sync.WaitGroup
	for i, p := range d.participants {
		asking.Go(func() {
			if votes[i] = c.askVote(ctx, d, p); votes[i] != wire.Prepared && votes[i] != wire.NotChanged {
				cancel()
			}
		})
	}
	asking.Wait()
	decision := &outcome{ID: d.ref.ID, State: wire.Committed}
	for i, vote := range votes {
		if vote == wire.NotChanged {
			decision.Done = append(decision.Done, d.participants[i].ID)
		} else if vote != wire.Prepared {
			decision.State = wire.Aborted
		}
	}
	return decision
}

func (c *coordinator) askVote(ctx context.Context, d duty, p wire.Participant) wire.State {
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for {
		vote, err := callParticipant[wire.State](ctx, c, d, p, wire.MethodPrepare)
		if err == nil {
			return vote
		}
		if !mayPass(err) || pause.Wait(ctx, nil) != nil {
			c.logger.Debug("a participant did not vote", "txn", d.ref.ID, "participant", p.ID, "err", err)
			return wire.Aborted
		}
	}
}

// mayPass tells a participant that could not be asked from one that failed.
func mayPass(err error) bool {
	return slices.ContainsFunc([]error{
		remote.ErrUnreachable, remote.ErrOutcomeUnknown, context.DeadlineExceeded, lookup.ErrNoMatch, lookup.ErrNoRegistrar,
		wire.ErrAgain,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// tell passes the decision on, and returns who has heard it, or nil if nobody has.
func (c *coordinator) tell(ctx context.Context, d duty, since time.Time) *outcome {
	method, giveUp := wire.MethodCommit, false
	if d.state == wire.Aborted {
		method, giveUp = wire.MethodAbort, time.Since(since) > abortTimeout
	}
	heard := make([]bool, len(d.participants))
	var telling sync.WaitGroup
	for i, p := range d.participants {
		telling.Go(func() {
			_, err := callParticipant[struct{}](ctx, c, d, p, method)
			heard[i] = giveUp || err == nil || errors.Is(err, wire.ErrUnknownTxn)
		})
	}
	telling.Wait()
	if !slices.Contains(heard, true) {
		return nil
	}
	told := &outcome{ID: d.ref.ID}
	for i, p := range d.participants {
		if heard[i] {
			told.Done = append(told.Done, p.ID)
		}
	}
	return told
}

// inquire waits a while, and asks the manager about work that is still here. It
// returns the way to finish it, or nil. Work that has not voted is given up once
// the manager has been silent for the transaction's term; prepared work never is.
func (c *coordinator) inquire(ctx context.Context, d duty, lastHeard *time.Time) *outcome {
	select {
	case <-time.After(inquiryInterval):
	case <-ctx.Done():
	}
	if _, still := c.service.machine.duty(d.ref.ID); !still {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := c.stores.Client(d.ref.Manager.String()).Query(ctx, wire.Op{Kind: wire.Status, Ref: &d.ref})
	state := reply.More().State
	switch {
	case state == wire.Committed, state == wire.Aborted:
		return &outcome{ID: d.ref.ID, State: state}
	case errors.Is(err, wire.ErrUnknownTxn) && !d.restored:
		return &outcome{ID: d.ref.ID, State: wire.Aborted}
	case err == nil:
		*lastHeard = time.Now()
	case d.state == wire.Active && (errors.Is(err, wire.ErrInDoubt) || time.Since(*lastHeard) > d.term):
		return &outcome{ID: d.ref.ID, State: wire.Active}
	}
	return nil
}
