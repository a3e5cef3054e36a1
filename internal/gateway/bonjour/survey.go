package bonjour

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
)

// A report is what one browser has seen change.
type report struct {
	from   serviceType
	events []dnssd.Event
}

// A survey browses several types, or all, and merges what it finds by ID.
// One goroutine receives from reports, and passes each to apply.
type survey struct {
	warner
	endpoint *dnssd.Endpoint
	reports  chan report
	tasks    sync.WaitGroup

	asked []serviceType
	// listed holds the types that the LAN says it has, if all were asked for.
	listed map[serviceType]bool
	scouts map[serviceType]*scout
}

// A scout browses one type.
type scout struct {
	browser *dnssd.Browser
	stop    context.CancelFunc
	found   map[uuid.UUID]dnssd.Instance
}

func startSurvey(ctx context.Context, endpoint *dnssd.Endpoint, types []serviceType, w warner) (*survey, error) {
	s := &survey{
		warner: w, endpoint: endpoint, reports: make(chan report), asked: types,
		listed: map[serviceType]bool{}, scouts: map[serviceType]*scout{},
	}
	for _, t := range types {
		if err := s.startScout(ctx, t); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func (s *survey) startScout(ctx context.Context, t serviceType) (err error) {
	sc := &scout{found: map[uuid.UUID]dnssd.Instance{}}
	if t == everyType {
		sc.browser, err = s.endpoint.BrowseTypes()
	} else {
		sc.browser, err = s.endpoint.Browse(t.query())
	}
	if err != nil {
		return err
	}
	ctx, sc.stop = context.WithCancel(ctx)
	s.scouts[t] = sc
	s.tasks.Go(func() {
		defer sc.browser.Close()
		for {
			events, err := sc.browser.Next(ctx)
			if err != nil {
				return
			}
			select {
			case s.reports <- report{t, events}:
			case <-ctx.Done():
			}
			wake.Within(ctx, pace, nil)
		}
	})
	return nil
}

func (s *survey) close() {
	for _, sc := range s.scouts {
		sc.stop()
	}
	s.tasks.Wait()
}

// apply takes in a report. It returns the IDs concerned, each with whether it said goodbye.
func (s *survey) apply(ctx context.Context, r report) (touched map[uuid.UUID]bool) {
	touched = map[uuid.UUID]bool{}
	sc := s.scouts[r.from]
	if sc == nil {
		return touched
	}
	for _, event := range r.events {
		id, gone := idOf(event.Instance), event.Kind == dnssd.Removed
		switch {
		case r.from == everyType:
			s.list(event.Instance.Type, !gone)
			continue
		case gone:
			delete(sc.found, id)
		default:
			sc.found[id] = event.Instance
		}
		touched[id] = event.Goodbye
	}
	s.followListing(ctx)
	return touched
}

func (s *survey) list(name string, present bool) {
	if t, err := parseType(name); err == nil && present && t.base != registrarType {
		s.listed[t] = true
	} else {
		delete(s.listed, t)
	}
}

// followListing matches the scouts to the listed types. One that has found something
// outlasts its listing, which a goodbye from any one host of the type can end.
func (s *survey) followListing(ctx context.Context) {
	for t, sc := range s.scouts {
		if !s.listed[t] && len(sc.found) == 0 && !slices.Contains(s.asked, t) {
			sc.stop()
			delete(s.scouts, t)
		}
	}
	for t := range s.listed {
		if s.scouts[t] != nil {
			continue
		}
		if len(s.scouts)-len(s.asked) >= maxTypes {
			s.warn("some DNS-SD types are not imported; name those that matter", "error", fault.Limit("bridged types", len(s.listed), maxTypes))
			return
		}
		if err := s.startScout(ctx, t); err != nil {
			s.warn("a DNS-SD type is not imported", "type", t.String(), "error", err)
		}
	}
}

// instance returns what is known under an ID, with every subtype under which it was found.
func (s *survey) instance(id uuid.UUID) (merged dnssd.Instance, ok bool) {
	subtypes := map[string]bool{}
	for t, sc := range s.scouts {
		in, found := sc.found[id]
		if found && (!ok || t.subtype == "") {
			merged, ok = in, true
		}
		if found && t.subtype != "" {
			subtypes[t.subtype] = true
		}
	}
	merged.Subtypes = slices.Sorted(maps.Keys(subtypes))
	return merged, ok
}
