// Package registrar is the lookup service: it holds items under leases and
// answers queries and watches. Most programs run one as part of package server.
package registrar

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

const (
	defaultMaxItems     = 250_000
	defaultMaxBytes     = 256 << 20
	defaultMaxWatches   = 32768
	defaultHistoryBytes = 16 << 20
	minHistoryBytes     = 1 << 20
)

// Config sets up a [Registrar]. A zero limit gives the default.
type Config struct {
	// ID is the registrar's identity. It is required, and should outlast restarts.
	ID uuid.UUID
	// Dir is where items are saved. With none they are kept in memory only.
	Dir string
	// State is the state directory whose users may remove any item. The default is the user's own.
	State string
	// MaxItems defaults to 250,000.
	MaxItems int
	// MaxBytes caps the encoded size of all items. The default is 256 MiB.
	MaxBytes int
	// MaxWatches defaults to 32,768.
	MaxWatches int
	// HistoryBytes caps the record of arrivals, changes and departures. The default is 16 MiB, and the least 1 MiB.
	HistoryBytes int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Registrar is one lookup service. It is safe for concurrent use.
type Registrar struct {
	config    Config
	own       *statedir.Secret // what it holds detached items with at other registrars
	start     time.Time
	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	running   sync.WaitGroup
	closing   sync.Once
	grantor   *leasing.Grantor[*registration]
	changes   *sequence.Log[change]
	notify    *events.FilteredSource[notifyFilter, catalog.Notification[codec.Raw]]
	saver     *saver // nil without a directory
	recorder  *recorder
	evictions *sequence.Log[eviction]
	reader    reading.Reader[*registration]

	watches                             atomic.Int64
	lookups, registrations, expirations atomic.Uint64

	mu    sync.RWMutex
	items catalog.Table[*revision]
	bytes int
	// evicted holds the incarnations that were deregistered from under their holders.
	evicted  lease.Table[uuid.UUID, catalog.Stamp]
	joiner   *join.Joiner      // nil until Share
	finder   *discovery.Finder // likewise
	closeErr error

	servers       []*remote.Server
	outage        outage
	coldSince     time.Duration // when the last warm-up began
	resumableFrom uint64        // the place in changes at which it did
	nextThorough  time.Duration // when a survey may next be thorough
}

// New returns a registrar, with the items that were saved in its directory. It
// takes only values from ctx.
func New(ctx context.Context, config Config) (*Registrar, error) {
	if config.ID == uuid.Nil {
		return nil, fault.Invalidf("a registrar needs an ID")
	}
	config.MaxItems = cmp.Or(config.MaxItems, defaultMaxItems)
	config.MaxBytes = cmp.Or(config.MaxBytes, defaultMaxBytes)
	config.MaxWatches = cmp.Or(config.MaxWatches, defaultMaxWatches)
	config.HistoryBytes = max(cmp.Or(config.HistoryBytes, defaultHistoryBytes), minHistoryBytes)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	r := &Registrar{
		config: config, own: cmp.Or(statedir.From(ctx), statedir.Ephemeral()), start: time.Now(),
		changes: sequence.New[change](reading.History, 0), evictions: sequence.New[eviction](evictionBacklog, 0),
		notify: events.NewFilteredSource[notifyFilter, catalog.Notification[codec.Raw]](catalog.EventsNotify),
	}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	r.reader = reading.Reader[*registration]{Mu: &r.mu, Items: &r.items, Changes: r.changes, Epoch: join.NewStamp(ctx).Nonce | 1}
	r.startCold()
	r.grantor = leasing.NewGrantor(leasing.GrantorConfig[*registration]{OnEnd: r.leaseEnded, OnRenew: r.leaseRenewed})
	if config.Dir == "" {
		r.startRecording()
	} else if err := r.load(); err != nil {
		r.Close()
		return nil, err
	}
	r.running.Go(r.followCallers)
	return r, nil
}

// Serve offers the registrar on a server, under the name that clients expect.
// Announce the same server with package discovery.
func (r *Registrar) Serve(server *remote.Server) {
	r.mu.Lock()
	r.servers = append(r.servers, server)
	r.mu.Unlock()
	server.Handle(catalog.Service, r.grantor.Methods(""), r.notify.Methods(), remote.Methods{
		catalog.MethodRegister:   remote.Func(r.register).Inline(),
		catalog.MethodDetach:     remote.Func(r.detach),
		catalog.MethodDeregister: remote.Func(r.deregister),
		catalog.MethodWithdraw:   remote.Func(r.withdraw),
		catalog.MethodEdit:       remote.Func(r.edit),
		catalog.MethodLookup:     remote.Func(r.lookup).Inline(),
		catalog.MethodList:       remote.StreamFunc(r.reader.List),
		catalog.MethodEvictions:  remote.StreamFunc(r.tellEvictions),
		catalog.MethodAbout:      remote.Func(r.about),
		history.MethodRead:       remote.StreamFunc(r.readHistory),
		history.MethodHeld:       remote.Func(r.held),
		catalog.MethodWatch:      remote.StreamFunc(r.watch),
	})
}

// Stats counts what a registrar holds now, and what it has done since it started.
type Stats struct {
	Items, Bytes, Watches               int
	Registrations, Expirations, Lookups uint64
}

// Stats returns the present figures.
func (r *Registrar) Stats() Stats {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return Stats{
		Items: r.items.Len(), Bytes: r.bytes, Watches: int(r.watches.Load()),
		Registrations: r.registrations.Load(), Expirations: r.expirations.Load(), Lookups: r.lookups.Load(),
	}
}

// Lease returns the term of an item's lease here, and how much of it is left.
// Both are [leasing.Forever] for an item that has no end.
func (r *Registrar) Lease(id uuid.UUID) (term, remaining time.Duration, ok bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	rev, ok := r.items.Get(id)
	if !ok {
		return 0, 0, false
	}
	_, state, err := r.grantor.Get(rev.Registration.lease)
	return state.Term, state.Remaining, err == nil
}

// Close saves the items and stops. Close the server that offers it first.
func (r *Registrar) Close() error {
	r.closing.Do(func() {
		r.mu.Lock()
		r.cancel()
		joiner := r.joiner
		r.mu.Unlock()
		if joiner != nil {
			joiner.Close()
		}
		r.running.Wait()
		r.grantor.Close()
		r.notify.Close()
		if r.recorder != nil {
			r.recorder.close()
		}
		if r.saver != nil {
			r.closeErr = r.saver.close()
		}
	})
	return r.closeErr
}
