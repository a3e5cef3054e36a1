package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	// sourceLease is how long a service keeps events while the store is down.
	sourceLease = time.Hour
	// lostDelay gives items time to register again after a restart, before they count as gone.
	lostDelay = 10 * time.Second
)

var errUnsubscribed = errors.New("unsubscribed")

// A relayer keeps, for the leader, the subscriptions of mailboxes to lookup and to services.
type relayer struct {
	service *Service
	lookup  *lookup.Client
}

// A relay is one subscription's copy of its logged state.
type relay struct {
	*relayer
	serial   uint64
	source   wire.Source
	progress relayProgress
	seen     map[uuid.UUID]uint32
}

func (m *Machine) relaySerials() map[uint64]bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	serials := map[uint64]bool{}
	for serial := range m.relays {
		serials[serial] = true
	}
	return serials
}

func (m *Machine) loadRelay(serial uint64) (*relay, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	s := m.relays[serial]
	if s == nil {
		return nil, false
	}
	return &relay{serial: serial, source: s.source, progress: s.progress, seen: maps.Clone(s.seen)}, true
}

// lead keeps one goroutine on each relay.
func (r *relayer) lead(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	stops := map[uint64]context.CancelCauseFunc{}
	for {
		wanted := r.service.machine.relaySerials()
		for serial, stop := range stops {
			if !wanted[serial] {
				stop(errUnsubscribed)
				delete(stops, serial)
			}
		}
		for serial := range wanted {
			if stops[serial] == nil {
				ctx, stop := context.WithCancelCause(ctx)
				stops[serial] = stop
				running.Go(func() { r.keep(ctx, serial) })
			}
		}
		select {
		case <-r.service.machine.relayed:
		case <-ctx.Done():
			return
		}
	}
}

// keep runs a relay, and after any failure starts again from what the log holds.
func (r *relayer) keep(ctx context.Context, serial uint64) {
	for pause := (backoff.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}); ctx.Err() == nil; _ = pause.Wait(ctx, nil) {
		if r.service.log.Barrier(ctx) != nil {
			continue
		}
		relay, ok := r.service.machine.loadRelay(serial)
		if !ok {
			return
		}
		relay.relayer = r
		follow := relay.followLookup
		if relay.source.Events != "" {
			follow = relay.followService
		}
		err := follow(ctx)
		if ctx.Err() == nil && relay.progress.Problem == "" && !errors.Is(err, errNotLogged) {
			relay.progress.Problem = strings.ToValidUTF8(err.Error(), "?")
			_ = relay.log(ctx, nil) // The next round reports it if this fails.
		}
	}
}

var errNotLogged = errors.New("the step may not be in the log")

// log stores messages with the relay's progress, and waits while the mailbox is full.
func (r *relay) log(ctx context.Context, messages []tuple.Tuple, seen ...sighting) error {
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for {
		_, err := r.service.propose(ctx, step{Relay: &relayStep{Serial: r.serial, Messages: messages, Seen: seen, Progress: r.progress}})
		if err == nil {
			return nil
		}
		if !errors.Is(err, fault.ErrLimit) || pause.Wait(ctx, nil) != nil {
			return fmt.Errorf("%w: %w", errNotLogged, err)
		}
	}
}

// orGap returns a message, or one that marks its absence if it could not be made.
func orGap(message tuple.Tuple, err error) []tuple.Tuple {
	if err != nil {
		message = gapMessage(err)
	}
	return []tuple.Tuple{message}
}

func (r *relay) followService(ctx context.Context) error {
	target := r.lookup.Service(r.source.Template())
	sub, err := events.Subscribe[codec.Raw](ctx, target, r.source.Events,
		events.Filter(r.source.Filter), events.Lease(sourceLease), events.Resume(r.progress.Cursor))
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(context.Cause(ctx), errUnsubscribed) {
			sub.Close()
		}
		sub.Detach()
	}()
	var late []tuple.Tuple
	if !r.progress.Started && r.progress.Problem != "" {
		late = append(late, gapMessage(fmt.Errorf("the subscription started late: %s", r.progress.Problem)))
	}
	r.progress = relayProgress{Started: true, Cursor: sub.Cursor()}
	if err := r.log(ctx, late); err != nil {
		return err
	}
	for event, err := range sub.Events(ctx) {
		var message tuple.Tuple
		if err == nil {
			message, err = tuple.New(wire.ServiceEventType, tuple.Fields{"source": event.Source.String(), "seq": event.Seq, "value": event.Value})
		} else if !errors.Is(err, events.ErrMissed) {
			return err
		}
		r.progress.Cursor = sub.Cursor()
		if err := r.log(ctx, orGap(message, err)); err != nil {
			return err
		}
	}
	return events.ErrMissed
}

// followLookup delivers how lookup differs from what was delivered before.
func (r *relay) followLookup(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	changes := make(chan lookup.Event)
	watching.Go(func() {
		for event, err := range r.lookup.Watch(ctx, r.source.Template()) {
			if err != nil {
				stop(err)
				return
			}
			select {
			case changes <- event:
			case <-ctx.Done():
			}
		}
	})

	missing := maps.Clone(r.seen)
	var giveUp <-chan time.Time
	for err := error(nil); ; {
		select {
		case event := <-changes:
			delete(missing, event.ID)
			if event.Kind == lookup.Synced && giveUp == nil {
				giveUp = time.After(lostDelay)
			}
			err = r.logChange(ctx, event)
		case <-giveUp:
			for id := range missing {
				err = errors.Join(err, r.logChange(ctx, lookup.Event{Kind: lookup.Removed, ID: id, Reason: lookup.Lost}))
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (r *relay) logChange(ctx context.Context, event lookup.Event) error {
	event.Item.Endpoints = forOtherHosts(event.Item.Endpoints)
	now := sighting{ID: event.ID}
	switch event.Kind {
	case lookup.Synced, lookup.Stale:
		if running := (relayProgress{Started: true}); event.Kind == lookup.Synced && r.progress != running {
			r.progress = running
			return r.log(ctx, nil)
		}
		return nil
	case lookup.Added, lookup.Changed:
		if now.Sum = checksum(event.Item); r.seen[event.ID] != 0 {
			event.Kind = lookup.Changed
		}
	}
	if r.seen[event.ID] == now.Sum && (event.Previous.ID == uuid.Nil || now.Sum == 0) {
		return nil
	}
	if r.seen[event.ID] = now.Sum; now.Sum == 0 {
		delete(r.seen, event.ID)
	}
	fields, err := json.Marshal(event)
	var message tuple.Tuple
	if err == nil {
		message, err = tuple.FromJSON(wire.LookupEventType, fields)
	}
	return r.log(ctx, orGap(message, err), now)
}

// forOtherHosts drops the loopback addresses that the leader may have been given,
// unless the item has no others.
func forOtherHosts(endpoints []lookup.Endpoint) []lookup.Endpoint {
	routable := slices.DeleteFunc(slices.Clone(endpoints), func(e lookup.Endpoint) bool {
		addr, err := netip.ParseAddrPort(e.Addr)
		return err == nil && addr.Addr().IsLoopback()
	})
	if len(routable) == 0 {
		return endpoints
	}
	return routable
}

// checksum is never 0, and ignores the order of endpoints, which differs from host to host.
func checksum(item lookup.Item) uint32 {
	item.Endpoints = slices.SortedFunc(slices.Values(item.Endpoints), func(a, b lookup.Endpoint) int {
		return strings.Compare(a.Protocol+a.Addr, b.Protocol+b.Addr)
	})
	encoded, _ := codec.Append(nil, item) // It came out of a decoder.
	return max(crc32.ChecksumIEEE(encoded), 1)
}
