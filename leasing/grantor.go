package leasing

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

const (
	// A grantor looks at its clock every watchInterval. Finding stallThreshold
	// gone since the last look means that the process was not running.
	watchInterval  = 100 * time.Millisecond
	stallThreshold = 500 * time.Millisecond
	// renewalRun is how many leases of a batch are renewed in one hold of the mutex.
	renewalRun = 32
)

// GrantorConfig sets a [Grantor]'s policy. Callbacks may call the grantor, but
// not its Close. They must be quick: other leases wait to expire meanwhile.
type GrantorConfig[V any] struct {
	// MaxTerm caps every grant. The default is no cap.
	MaxTerm time.Duration
	// OnEnd is told once of each lease that ends, with [ErrExpired] or [ErrCancelled].
	OnEnd func(value V, cause error)
	// OnRenew is told of each renewal, for owners that save their leases.
	OnRenew func(value V, term time.Duration)
}

// State is what to save of a lease so that [Grantor.Restore] can bring it back.
type State struct {
	Term, Remaining time.Duration
	// Graced says that the lease was extended after a stall or restart, and not renewed since.
	Graced bool
}

// A Grantor keeps a value of type V under each lease that it grants. A lease
// never ends early, and ends at most 100 ms late. If the process is paused,
// holders get one more term (at most 30 s) in which to renew. A Grantor is safe
// for concurrent use.
type Grantor[V any] struct {
	config  GrantorConfig[V]
	start   time.Time
	wake    wake.Signal
	stop    context.CancelFunc
	sweeper sync.WaitGroup

	mu        sync.Mutex
	table     lease.Table[ID, V]
	lastAwake time.Duration
	nextSweep time.Duration
}

// NewGrantor returns a grantor with no leases. Close it when done.
func NewGrantor[V any](config GrantorConfig[V]) *Grantor[V] {
	config.MaxTerm = cmp.Or(config.MaxTerm, Forever)
	ctx, stop := context.WithCancel(context.Background())
	g := &Grantor[V]{config: config, start: time.Now(), wake: wake.NewSignal(), stop: stop, nextSweep: Forever}
	g.sweeper.Go(func() { g.sweep(ctx) })
	return g
}

// now reads the clock, and makes up for a stall before anything can expire by it.
func (g *Grantor[V]) now() time.Duration {
	now := time.Since(g.start)
	if now-g.lastAwake > stallThreshold && g.table.Next() != Forever {
		g.table.Grace(now)
	}
	g.lastAwake = now
	return now
}

func (g *Grantor[V]) allow(term time.Duration) (time.Duration, error) {
	switch {
	case term == Any || term == 0:
		term = DefaultTerm
	case term < 0:
		return 0, errBadTerm(term)
	}
	return min(term, g.config.MaxTerm), nil
}

// Grant leases value for term, or for less if the policy says so.
func (g *Grantor[V]) Grant(value V, term time.Duration) (Lease, error) {
	term, err := g.allow(term)
	if err != nil {
		return Lease{}, err
	}
	granted := Lease{Term: term}
	rand.Read(granted.ID[:])
	g.mu.Lock()
	defer g.mu.Unlock()
	g.table.Grant(granted.ID, value, term, g.now())
	g.reschedule()
	return granted, nil
}

// Restore brings back a saved lease. Its holder could not renew meanwhile, so
// it gets the same grace as after a stall.
func (g *Grantor[V]) Restore(id ID, value V, state State) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.table.Restore(id, value, lease.State(state).WithGrace(), g.now())
	g.reschedule()
}

// Get returns the value and state of a live lease, or [ErrUnknownLease].
func (g *Grantor[V]) Get(id ID) (V, State, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	value, state, ok := g.table.Get(id, g.now())
	if !ok {
		return value, State{}, ErrUnknownLease
	}
	return value, State(state), nil
}

// Len counts the leases.
func (g *Grantor[V]) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.table.Len()
}

// Renew makes a lease end term from now, and returns the term granted. A
// refusal leaves the lease as it was.
func (g *Grantor[V]) Renew(id ID, term time.Duration) (time.Duration, error) {
	var granted [1]time.Duration
	g.renew([]Lease{{id, term}}, granted[:])
	switch granted[0] {
	case termInvalid:
		return 0, errBadTerm(term)
	case termUnknown:
		return 0, ErrUnknownLease
	default:
		return granted[0], nil
	}
}

// renew renews up to renewalRun leases at one moment, and answers for each in terms.
func (g *Grantor[V]) renew(leases []Lease, terms []time.Duration) {
	var values [renewalRun]V
	g.mu.Lock()
	now := g.now()
	for i, l := range leases {
		term, err := g.allow(l.Term)
		if err != nil {
			term = termInvalid
		} else if value, ok := g.table.Extend(l.ID, term, now); ok {
			values[i] = value
		} else {
			term = termUnknown
		}
		terms[i] = term
	}
	g.reschedule()
	g.mu.Unlock()
	for i := range leases {
		if g.config.OnRenew != nil && terms[i] > 0 {
			g.config.OnRenew(values[i], terms[i])
		}
	}
}

// Cancel ends a lease now. OnEnd has run by the time it returns.
func (g *Grantor[V]) Cancel(id ID) error {
	g.mu.Lock()
	value, _, ok := g.table.Get(id, g.now())
	if ok {
		g.table.Remove(id)
	}
	g.mu.Unlock()
	if !ok {
		return ErrUnknownLease
	}
	g.ended(value, ErrCancelled)
	return nil
}

// Revoke ends a lease without calling OnEnd, for an owner that has already
// dealt with its value.
func (g *Grantor[V]) Revoke(id ID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.table.Remove(id)
}

func (g *Grantor[V]) ended(value V, cause error) {
	if g.config.OnEnd != nil {
		g.config.OnEnd(value, cause)
	}
}

func (g *Grantor[V]) reschedule() {
	if next := g.table.Next(); next < g.nextSweep {
		g.nextSweep = next
		g.wake.Notify()
	}
}

func (g *Grantor[V]) sweep(ctx context.Context) {
	for {
		var expired []V
		var due <-chan time.Time
		g.mu.Lock()
		now := g.now()
		for _, value := range g.table.Expire(now) {
			expired = append(expired, value)
		}
		if g.nextSweep = g.table.Next(); g.nextSweep != Forever {
			g.nextSweep = min(g.nextSweep, now+watchInterval)
			due = time.After(g.nextSweep - now)
		}
		g.mu.Unlock()

		for _, value := range expired {
			g.ended(value, ErrExpired)
		}
		select {
		case <-due:
		case <-g.wake:
		case <-ctx.Done():
			return
		}
	}
}

// Close stops expiry. It does not end the leases.
func (g *Grantor[V]) Close() error {
	g.stop()
	g.sweeper.Wait()
	return nil
}

// Methods returns the methods by which holders renew and cancel. Offer them with
// the service's own, and give the same prefix to the holder's [Client]. The
// prefix tells apart several grantors in one service, and may be empty.
func (g *Grantor[V]) Methods(prefix string) remote.Methods {
	return remote.Methods{
		prefix + renewMethod:  remote.Func(g.renewBatch),
		prefix + cancelMethod: remote.Func(g.cancelBatch),
	}
}

func (g *Grantor[V]) renewBatch(_ context.Context, leases []Lease) ([]time.Duration, error) {
	if len(leases) > maxBatch {
		return nil, fault.Limit("leases per call", len(leases), maxBatch)
	}
	terms := make([]time.Duration, len(leases))
	for from := 0; from < len(leases); from += renewalRun {
		g.renew(leases[from:min(from+renewalRun, len(leases))], terms[from:])
	}
	return terms, nil
}

func (g *Grantor[V]) cancelBatch(_ context.Context, ids []ID) ([]bool, error) {
	if len(ids) > maxBatch {
		return nil, fault.Limit("leases per call", len(ids), maxBatch)
	}
	return collect.Map(ids, func(id ID) bool { return g.Cancel(id) == nil }), nil
}
