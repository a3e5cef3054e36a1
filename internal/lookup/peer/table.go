package peer

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// farewellWait is how long a peer that stops waits for watchers to have read its last changes.
const farewellWait = 250 * time.Millisecond

// A term is an item's lease. Every update on a watch renews it there.
type term time.Duration

func (term) Origin() string               { return "" }
func (t term) WatcherTerm() time.Duration { return time.Duration(t) }

type (
	revision = reading.Revision[term]
	change   = reading.Change[term]
)

// A table holds a node's own items while it answers for them. It is a [join.Mirror].
type table struct {
	self   *secure.Caller
	logger *slog.Logger
	reader reading.Reader[term]
	// relist is signalled when the set of subtypes changes.
	relist wake.Signal
	ending chan struct{}

	mu       sync.RWMutex
	items    catalog.Table[*revision]
	subtypes map[string]int // counts the items' types under each
	terms    map[term]int
	watches  int
	// changed fires when a new term comes into use, and when a watch ends after ending has closed.
	changed wake.Broadcast
}

func newTable(self *secure.Caller, logger *slog.Logger) *table {
	t := &table{self: self, logger: logger, relist: wake.NewSignal(), ending: make(chan struct{}), subtypes: map[string]int{}, terms: map[term]int{}}
	t.reader = reading.Reader[term]{Mu: &t.mu, Items: &t.items, Changes: sequence.New[change](reading.History, 0), Epoch: rand.Uint64() | 1}
	return t
}

// Put offers a state of an item, and reports whether this node may.
func (t *table) Put(encoded codec.Raw, lease time.Duration) bool {
	rev, err := reading.Decode[term](encoded)
	if err != nil {
		return false
	}
	record := rev.Record()
	if !mayHold(t.self, &record.Item) {
		t.logger.Warn("an item waits for a server, since this node may not offer its types as a peer", "id", record.ID, "types", record.Types)
		t.Remove(record.ID, "its holder may not offer it as a peer")
		return false
	}
	rev.Registration = term(min(cmp.Or(max(lease, 0), leasing.DefaultTerm), catalog.MaxHeldTerm))
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, _ := t.items.Get(record.ID); old == nil || old.Head().Stamp != record.Stamp {
		t.items.Put(rev)
		t.commit(change{Before: old, After: rev})
	}
	return true
}

// Remove cancels an item.
func (t *table) Remove(id uuid.UUID, detail string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.items.Get(id); ok {
		t.items.Remove(id)
		t.commit(change{Before: old, Reason: catalog.Cancelled, Detail: cmp.Or(detail, catalog.DetailClosed)})
	}
}

func (t *table) commit(c change) {
	t.reader.Append(c, t.count(c.After, +1)+t.count(c.Before, -1))
}

// count adds an item to the tallies or takes it out, and returns its size.
func (t *table) count(rev *revision, delta int) int {
	if rev == nil {
		return 0
	}
	for _, name := range rev.Record().Types {
		if tally(t.subtypes, wire.PeerSubtype(name), delta) {
			t.relist.Notify()
		}
	}
	if tally(t.terms, rev.Registration, delta) {
		t.changed.Notify()
	}
	return len(rev.Encoded)
}

// tally changes a count, and reports whether its key came or went.
func tally[K comparable](counts map[K]int, key K, delta int) bool {
	before := counts[key]
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
	return before == 0 || before+delta == 0
}

func (t *table) listing() (subtypes []string, items int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Sorted(maps.Keys(t.subtypes)), t.items.Len()
}

func (t *table) methods() remote.Methods {
	return remote.Methods{
		catalog.MethodLookup: remote.Func(t.reader.Lookup).Inline(),
		catalog.MethodList:   remote.StreamFunc(t.reader.List),
		catalog.MethodWatch:  remote.StreamFunc(t.watch),
	}
}

// watch is a registrar's watch, with renewals, and with an end that the watcher confirms by leaving.
func (t *table) watch(ctx context.Context, request catalog.WatchRequest, send func(catalog.Update) error) error {
	t.countWatch(+1)
	defer t.countWatch(-1)
	var sending sync.Mutex
	sendInTurn := func(update catalog.Update) error {
		sending.Lock()
		defer sending.Unlock()
		return send(update)
	}
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { t.renew(renewing, sendInTurn) })
	err := t.reader.Watch(ctx, request, t.ending, sendInTurn)
	stop()
	if renewer.Wait(); err != nil {
		return err
	}
	if err := send(catalog.Update{Last: true}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// renew sends an empty update three times in the shortest term.
func (t *table) renew(ctx context.Context, send func(catalog.Update) error) {
	for last := time.Now(); ctx.Err() == nil; {
		t.mu.Lock()
		shortest, changed := term(catalog.MaxHeldTerm), t.changed.Next()
		for inUse := range t.terms {
			shortest = min(shortest, inUse)
		}
		t.mu.Unlock()
		if wait := time.Duration(shortest)/3 - time.Since(last); wait > 0 {
			wake.Within(ctx, wait, changed)
		} else if last = time.Now(); send(catalog.Update{}) != nil {
			return
		}
	}
}

func (t *table) countWatch(delta int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watches += delta; wake.IsClosed(t.ending) {
		t.changed.Notify()
	}
}

// end finishes every watch, and waits a short while for the watchers to leave.
func (t *table) end() {
	ctx, cancel := context.WithTimeout(context.Background(), farewellWait)
	defer cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.ending)
	for t.watches > 0 && ctx.Err() == nil {
		_ = t.changed.Wait(ctx, &t.mu) // the loop checks
	}
}
