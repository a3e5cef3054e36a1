package service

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
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/machine"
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

// A relay keeps, for the leader, one subscription of a mailbox to lookup, a service
// or the bus. It works on its own copy of the logged state.
type relay struct {
	service *Service
	machine.RelayState
}

// keepRelay runs a relay, and after any failure starts again from what the log holds.
func (s *Service) keepRelay(ctx context.Context, serial uint64) {
	for range backoff.Attempts(ctx, shortestPause, 5*time.Second) {
		if s.log.Barrier(ctx) != nil {
			continue
		}
		state, ok := s.machine.Relay(serial)
		if !ok {
			return
		}
		r := &relay{s, state}
		follow := r.followLookup
		if r.Source.Events != "" {
			follow = r.followService
		} else if r.Source.Subject != "" {
			follow = r.followSubject
		}
		err := follow(ctx)
		if ctx.Err() == nil && r.Progress.Problem == "" && !errors.Is(err, errNotLogged) {
			r.Progress.Problem = strings.ToValidUTF8(err.Error(), "?")
			_ = r.log(ctx, nil) // The next round reports it if this fails.
		}
	}
}

var errNotLogged = errors.New("the step may not be in the log")

// log stores messages with the relay's progress, and waits while the mailbox is full.
func (r *relay) log(ctx context.Context, messages []tuple.Tuple, seen ...machine.SeenItem) error {
	next := &machine.RelayStep{Serial: r.Serial, Messages: messages, Seen: seen, Progress: r.Progress}
	for range backoff.Attempts(ctx, shortestPause, time.Second) {
		if _, err := r.service.propose(ctx, command{Relay: next}); err == nil {
			return nil
		} else if !errors.Is(err, fault.ErrLimit) {
			return fmt.Errorf("%w: %w", errNotLogged, err)
		}
	}
	return fmt.Errorf("%w: %w", errNotLogged, ctx.Err())
}

// orGap returns a message, or one that marks its absence if it could not be made.
func orGap(message tuple.Tuple, err error) []tuple.Tuple {
	if err != nil {
		message = machine.GapMessage(err)
	}
	return []tuple.Tuple{message}
}

func (r *relay) followService(ctx context.Context) error {
	target := r.service.lookup.Service(r.Source.Template())
	sub, err := events.Subscribe[codec.Raw](ctx, target, r.Source.Events,
		events.Filter(r.Source.Filter), events.Lease(sourceLease), events.Resume(r.Progress.Cursor))
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(context.Cause(ctx), errUnwanted) {
			sub.Close()
		}
		sub.Detach()
	}()
	var late []tuple.Tuple
	if !r.Progress.Started && r.Progress.Problem != "" {
		late = append(late, machine.GapMessage(fmt.Errorf("the subscription started late: %s", r.Progress.Problem)))
	}
	r.Progress = machine.RelayProgress{Started: true, Cursor: sub.Cursor()}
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
		r.Progress.Cursor = sub.Cursor()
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
		for event, err := range r.service.lookup.Watch(ctx, r.Source.Template()) {
			if err != nil {
				stop(err)
				return
			}
			_ = wake.Send(ctx, changes, event) // The watch ends with ctx too.
		}
	})

	missing := maps.Clone(r.Seen)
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
	now := machine.SeenItem{ID: event.ID}
	switch event.Kind {
	case lookup.Synced, lookup.Stale:
		if running := (machine.RelayProgress{Started: true}); event.Kind == lookup.Synced && r.Progress != running {
			r.Progress = running
			return r.log(ctx, nil)
		}
		return nil
	case lookup.Added, lookup.Changed:
		if now.Sum = checksum(event.Item); r.Seen[event.ID] != 0 {
			event.Kind = lookup.Changed
		}
	}
	if r.Seen[event.ID] == now.Sum && (event.Previous.ID == uuid.Nil || now.Sum == 0) {
		return nil
	}
	if r.Seen[event.ID] = now.Sum; now.Sum == 0 {
		delete(r.Seen, event.ID)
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
