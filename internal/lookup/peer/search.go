package peer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

const (
	// queryInterval caps the pause between questions, so that a healed partition is noticed.
	queryInterval = time.Minute
	// crowdPause, and up to as much again, is how long a search that met too many peers stops asking.
	crowdPause = 2 * time.Minute
	// maxWitnesses is how many peers are dialled at once only to learn whether anybody is there.
	maxWitnesses = 4
)

// ErrCrowded is the failure of a search that more than MaxPeers answer.
var ErrCrowded = fault.Errorf(discovery.ErrNoRegistrar,
	"no registrar in reach, and more than %d peers may match, which is too many to ask one by one; run `djinn serve` on any one machine", MaxPeers)

// A Search finds the peers that may hold what a query selects, and connects to each.
type Search struct {
	Network *Network
	Query   *catalog.Query
	// Visit runs on a goroutine of its own for each connection, and calls answered once it has
	// the peer's items. After an error it runs again for as long as the peer is announced.
	Visit func(ctx context.Context, p Peer, answered func()) error
	// Matched, if set, reports whether the visits have found anything. Until they have, the
	// search does not settle while a registrar, or a peer that had one, may be about to answer.
	Matched func() bool
	// Report is told each new status, on the search's own goroutine.
	Report func(Status)
}

// Follow searches whenever no registrar is in reach, until ctx ends. Visits go on for
// catalog.WarmUp after one appears, which is the time that holders have to register there.
func (s Search) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		if lost := s.Network.awaitOutage(ctx); s.Network.Needed(ctx) {
			s.run(ctx, catalog.WarmUp, lost, false)
		}
	}
}

// Run searches until a registrar is in reach or ctx ends, and waits for its visits.
// It does not settle while a peer that has spoken is being dialled, so ctx should have a deadline.
func (s Search) Run(ctx context.Context) { s.run(ctx, 0, false, true) }

// A searcher is the state of one spell of a Search. Only its own goroutine uses it.
type searcher struct {
	Search
	spell
	gathering
	visits sync.WaitGroup
	news   chan news
	status Status

	// matching hears the peers that may match. Anybody hears all, if none of those has answered.
	matching, anybody *listing
	leads, witnesses  map[string]*lead // by run
	// pausedUntil is set while there are too many peers.
	pausedUntil time.Time
}

func (s Search) run(ctx context.Context, overlap time.Duration, afterLoss, patient bool) {
	ctx, cancel := context.WithCancel(ctx)
	began := s.Network.outlook()
	r := &searcher{
		Search: s, spell: spell{began: began, overlap: overlap}, gathering: newGathering(time.Now(), began.LostAt, afterLoss, patient),
		news: make(chan news), leads: map[string]*lead{}, witnesses: map[string]*lead{},
	}
	defer s.Report(Status{})
	defer r.visits.Wait()
	defer cancel()
	defer r.stopListening()
	for reported := r.status; ctx.Err() == nil; {
		o, now := s.Network.outlook(), time.Now()
		if o.Endpoint == nil || r.over(o, now) {
			return
		}
		r.status.Denied = o.Denied
		if o.InReach {
			r.stopListening()
		} else {
			r.step(ctx, o, now)
		}
		if r.status != reported {
			reported = r.status
			s.Report(reported)
		}
		quietAt := r.quietAt()
		r.wait(ctx, o, at(now, r.endsAt, r.pausedUntil, r.askAgainAt(), quietAt, r.last.Add(r.quiet()), r.patienceEnd(), s.Network.noMatchAt(o)))
		if quietAt.After(now) {
			r.woke(quietAt, time.Now())
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && r.matching != nil { // A starved host has not seen all that it has heard.
		now := time.Now()
		r.catchUp(now)
		r.tally(now)
		if r.status.Missing > 0 && !r.status.Arriving { // Only silent peers are left, and they have had all the time there was.
			r.status.Settled = true
		}
		s.Report(r.status)
	}
}

// wait returns when there is cause for a step. A step costs in proportion to the
// peers, so it takes in their answers until the last, unless one is the first or a failure.
func (r *searcher) wait(ctx context.Context, o wire.Outlook, timer <-chan time.Time) {
	for {
		select {
		case n := <-r.news:
			routine := r.status.Answered && !r.status.Settled && n.err == nil
			if r.hear(n); routine && r.awaited(time.Now()) {
				continue
			}
		case <-r.matching.changed():
		case <-r.anybody.changed():
		case <-o.Changed:
		case <-timer:
		case <-ctx.Done():
		}
		return
	}
}

func (r *searcher) catchUp(now time.Time) {
	if r.matching.update() {
		r.heard(now, len(r.matching.runs))
	}
}

// step takes in what has been heard, dials what is new, and judges whether all have answered.
func (r *searcher) step(ctx context.Context, o wire.Outlook, now time.Time) {
	if now.Before(r.pausedUntil) {
		return
	}
	if r.matching == nil {
		if !r.pausedUntil.IsZero() || r.status.Settled {
			r.gathering, r.pausedUntil = newGathering(now, o.LostAt, true, r.patient), time.Time{}
		}
		r.matching = r.listen(r.Query.Types)
	}
	if r.catchUp(now); len(r.matching.runs) > MaxPeers {
		r.stopListening()
		r.pausedUntil = now.Add(crowdPause + rand.N(crowdPause))
		r.status = Status{Settled: true, Answered: r.status.Answered, Denied: r.status.Denied, Failure: ErrCrowded}
		return
	}
	if due := r.askAgainAt(); !due.IsZero() && !now.Before(due) {
		if r.askedAgain, r.grew = now, false; r.patient || !r.status.Settled { // A watch has all the time to hear the rest.
			r.matching.askAgain()
		}
	}
	quiet := !now.Before(r.quietAt())
	// Many nodes may have lost the registrar, so count them before dialling any.
	if r.afterLoss && !quiet && !r.dialling {
		return
	}
	r.dialling = true
	r.dial(ctx, now)
	if r.status.Answered || r.afterLoss {
		r.dismissWitnesses()
	} else if quiet && len(r.Query.Types) > 0 && !r.awaited(now) {
		r.findWitness(ctx, now)
	}
	tooEarly := r.Matched != nil && !r.Matched() && (now.Before(r.Network.noMatchAt(o)) || !o.TryingUntil.IsZero())
	if !now.Before(r.quietAt()) && !r.awaited(now) && !tooEarly {
		if r.status.Settled = true; errors.Is(r.status.Failure, ErrCrowded) {
			r.status.Failure = nil
		}
	} else if !r.status.Answered || r.patient {
		r.status.Settled = false // The first to answer may not be alone.
	}
	r.tally(now)
}

// dial keeps a lead for each peer that is announced. One that is connected outlasts its announcement.
func (r *searcher) dial(ctx context.Context, now time.Time) {
	for run, l := range r.leads {
		if _, listed := r.matching.runs[run]; !listed && !l.connected {
			l.stop()
			delete(r.leads, run)
		}
	}
	for run, in := range r.matching.runs {
		if l := r.leads[run]; l != nil {
			l.move(in)
		} else if len(r.leads) < 2*MaxPeers {
			r.leads[run] = r.follow(ctx, run, in, r.Visit)
			r.progressed = now
		}
	}
}

// findWitness tells "nothing matches" from "nobody is there", by asking for peers of any type.
func (r *searcher) findWitness(ctx context.Context, now time.Time) {
	if r.anybody == nil {
		r.anybody = r.listen(nil)
	}
	r.anybody.update()
	trying := 0
	for run, l := range r.witnesses {
		if _, listed := r.anybody.runs[run]; !listed {
			l.stop()
			delete(r.witnesses, run)
		} else if !l.tried {
			trying++
		}
	}
	for run, in := range r.anybody.runs {
		if r.witnesses[run] != nil || r.leads[run] != nil || trying >= maxWitnesses || len(r.witnesses) >= MaxPeers {
			continue
		}
		r.witnesses[run] = r.follow(ctx, run, in, func(_ context.Context, _ Peer, answered func()) error {
			answered()
			return nil
		})
		r.heard(now, 0)
		trying++
	}
}

// dismissWitnesses ends findWitness. A witness that failed would otherwise be dialled for as long as the search runs.
func (r *searcher) dismissWitnesses() {
	r.anybody.close()
	r.anybody = nil
	for _, l := range r.witnesses {
		l.stop()
	}
	clear(r.witnesses)
}

// awaited reports whether a peer that has yet to answer is still worth waiting for.
func (r *searcher) awaited(now time.Time) bool {
	inTime := now.Before(r.patienceEnd())
	for run, l := range r.leads {
		if !l.tried && (inTime || r.patient && r.matching != nil && r.matching.spoke(run)) {
			return true
		}
	}
	return false
}

func (r *searcher) hear(n news) {
	if !n.lead.tried || n.err == nil { // Failing again is no progress.
		r.progressed = time.Now()
	}
	n.lead.tried, n.lead.connected = true, n.connected
	n.lead.accounted = n.lead.accounted || n.err == nil || fault.IsAny(n.err, fault.ErrDenied, errStranger)
	if n.err == nil {
		r.status.Answered = true
	} else if !fault.IsAny(r.status.Failure, ErrCrowded, fault.ErrDenied) {
		r.status.Failure = fmt.Errorf("%q: %w", n.lead.instance.Load().Name, n.err)
	}
}

func (r *searcher) stopListening() {
	r.matching.close()
	r.anybody.close()
	r.matching, r.anybody = nil, nil
}
