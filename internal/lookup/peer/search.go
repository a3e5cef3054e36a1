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
	"github.com/djinn/djinn/internal/discovery/dnssd"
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

// Status is how a search stands. The zero Status is that of one that is not running.
type Status struct {
	// Settled says that the peers that were there at the start have had their chance.
	Settled bool
	// Answered says that some peer of the node's groups did, if only to show that it holds other types.
	Answered bool
	// Denied says that a registrar refuses this host, so the peers may not be all there is.
	Denied bool
	// Failure is ErrCrowded, or else why some peer did not answer.
	Failure error
}

// Follow searches whenever no registrar is in reach, until ctx ends. Visits go on for
// catalog.WarmUp after one appears, which is the time that holders have to register there.
func (s Search) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		if lost := s.Network.awaitOutage(ctx); s.Network.Needed(ctx) {
			s.run(ctx, catalog.WarmUp, lost)
		}
	}
}

// Run searches until a registrar is in reach or ctx ends, and waits for its visits.
func (s Search) Run(ctx context.Context) { s.run(ctx, 0, false) }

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

func (s Search) run(ctx context.Context, overlap time.Duration, afterLoss bool) {
	ctx, cancel := context.WithCancel(ctx)
	began := s.Network.finder.Outlook()
	r := &searcher{
		Search: s, spell: spell{began: began, overlap: overlap}, gathering: newGathering(time.Now(), began.LostAt, afterLoss),
		news: make(chan news), leads: map[string]*lead{}, witnesses: map[string]*lead{},
	}
	defer s.Report(Status{})
	defer r.visits.Wait()
	defer cancel()
	defer r.stopListening()
	for reported := r.status; ctx.Err() == nil; {
		o, now := s.Network.finder.Outlook(), time.Now()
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
		select {
		case <-r.matching.changed():
		case <-r.anybody.changed():
		case n := <-r.news:
			r.hear(n)
		case <-o.Changed:
		case <-at(now, r.endsAt, r.pausedUntil, quietAt, r.patienceEnd(), s.Network.noMatchAt(o)):
		case <-ctx.Done():
		}
		if quietAt.After(now) {
			r.woke(quietAt, time.Now())
		}
	}
}

// step takes in what has been heard, dials what is new, and judges whether all have answered.
func (r *searcher) step(ctx context.Context, o wire.Outlook, now time.Time) {
	if now.Before(r.pausedUntil) {
		return
	}
	if r.matching == nil {
		if !r.pausedUntil.IsZero() || r.status.Settled {
			r.gathering, r.pausedUntil = newGathering(now, o.LostAt, true), time.Time{}
		}
		r.matching = r.listen(r.Query.Types)
	}
	if r.matching.update() {
		r.heard(now, len(r.matching.runs))
	}
	if len(r.matching.runs) > MaxPeers {
		r.stopListening()
		r.pausedUntil = now.Add(crowdPause + rand.N(crowdPause))
		r.status.Settled, r.status.Failure = true, ErrCrowded
		return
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
	} else if !r.status.Answered {
		r.status.Settled = false // The first to answer may not be alone.
	}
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
	for _, l := range r.leads {
		if !l.tried {
			return now.Before(r.patienceEnd())
		}
	}
	return false
}

func (r *searcher) hear(n news) {
	n.lead.tried, n.lead.connected = true, n.connected
	if r.progressed = time.Now(); n.err == nil {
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

// A listing is what one browser has heard of the peers of some groups. A nil listing hears nothing.
type listing struct {
	browser   *dnssd.Browser // nil if the endpoint has closed
	groups    []string
	instances map[string]dnssd.Instance // by name
	runs      map[string]dnssd.Instance
}

// listen asks for the peers that may hold items with all the types.
func (r *searcher) listen(types []string) *listing {
	// After a loss, peers are about to announce themselves, and many readers are asking.
	query := dnssd.Query{Type: wire.PeerType, MaxInterval: queryInterval, MulticastOnly: r.afterLoss}
	if len(types) > 0 {
		query.Type = wire.PeerSubtype(types[0]) + "._sub." + wire.PeerType
	}
	browser, _ := r.began.Endpoint.Browse(query) // it fails only when the spell is over
	return &listing{browser: browser, groups: r.began.Groups, instances: map[string]dnssd.Instance{}}
}

func (l *listing) changed() <-chan struct{} {
	if l == nil || l.browser == nil {
		return nil
	}
	return l.browser.Changed()
}

// update catches up with the browser, and reports whether a peer is new.
func (l *listing) update() (grew bool) {
	if l.browser == nil {
		return false
	}
	events := l.browser.Poll()
	if len(events) == 0 {
		return false
	}
	for _, event := range events {
		if event.Kind == dnssd.Removed {
			delete(l.instances, event.Instance.Name)
		} else {
			l.instances[event.Instance.Name] = event.Instance
		}
	}
	before := l.runs
	l.runs = map[string]dnssd.Instance{}
	for _, in := range l.instances {
		if run := runOf(in, l.groups); run != "" {
			_, known := before[run]
			l.runs[run], grew = in, grew || !known
		}
	}
	return grew
}

func (l *listing) close() {
	if l != nil && l.browser != nil {
		l.browser.Close()
	}
}
