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

// A multiBrowser browses several types, or all, and merges what it finds by ID.
// One goroutine receives from reports, and passes each to apply.
type multiBrowser struct {
	warner
	endpoint *dnssd.Endpoint
	reports  chan report
	tasks    sync.WaitGroup

	asked []serviceType
	// listed holds the types that the LAN says it has, if all were asked for.
	listed map[serviceType]bool
	byType map[serviceType]*typeBrowser
}

// A typeBrowser browses one type.
type typeBrowser struct {
	browser *dnssd.Browser
	stop    context.CancelFunc
	found   map[uuid.UUID]dnssd.Instance
}

func startMultiBrowser(ctx context.Context, endpoint *dnssd.Endpoint, types []serviceType, w warner) (*multiBrowser, error) {
	s := &multiBrowser{
		warner: w, endpoint: endpoint, reports: make(chan report), asked: types,
		listed: map[serviceType]bool{}, byType: map[serviceType]*typeBrowser{},
	}
	for _, t := range types {
		if err := s.startType(ctx, t); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func (s *multiBrowser) startType(ctx context.Context, t serviceType) (err error) {
	tb := &typeBrowser{found: map[uuid.UUID]dnssd.Instance{}}
	if t == everyType {
		tb.browser, err = s.endpoint.BrowseTypes()
	} else {
		tb.browser, err = s.endpoint.Browse(t.query())
	}
	if err != nil {
		return err
	}
	ctx, tb.stop = context.WithCancel(ctx)
	s.byType[t] = tb
	s.tasks.Go(func() {
		defer tb.browser.Close()
		for {
			events, err := tb.browser.Next(ctx)
			if err != nil {
				return
			}
			_ = wake.Send(ctx, s.reports, report{t, events}) // Next sees the same end
			wake.Within(ctx, pace, nil)
		}
	})
	return nil
}

func (s *multiBrowser) close() {
	for _, tb := range s.byType {
		tb.stop()
	}
	s.tasks.Wait()
}

// apply takes in a report. It returns the IDs concerned, each with whether it said goodbye.
func (s *multiBrowser) apply(ctx context.Context, r report) (touched map[uuid.UUID]bool) {
	touched = map[uuid.UUID]bool{}
	tb := s.byType[r.from]
	if tb == nil {
		return touched
	}
	for _, event := range r.events {
		id, gone := idOf(event.Instance), event.Kind == dnssd.Removed
		switch {
		case r.from == everyType:
			s.list(event.Instance.Type, !gone)
			continue
		case gone:
			delete(tb.found, id)
		default:
			tb.found[id] = event.Instance
		}
		touched[id] = event.Goodbye
	}
	s.followListing(ctx)
	return touched
}

func (s *multiBrowser) list(name string, present bool) {
	if t, err := parseType(name); err == nil && present && !isOwn(t.base) {
		s.listed[t] = true
	} else {
		delete(s.listed, t)
	}
}

// followListing matches the browsers to the listed types. One that has found something
// outlasts its listing, which a goodbye from any one host of the type can end.
func (s *multiBrowser) followListing(ctx context.Context) {
	for t, tb := range s.byType {
		if !s.listed[t] && len(tb.found) == 0 && !slices.Contains(s.asked, t) {
			tb.stop()
			delete(s.byType, t)
		}
	}
	for t := range s.listed {
		if s.byType[t] != nil {
			continue
		}
		if len(s.byType)-len(s.asked) >= maxTypes {
			s.warn("some DNS-SD types are not imported; name those that matter", "error", fault.Limit("bridged types", len(s.listed), maxTypes))
			return
		}
		if err := s.startType(ctx, t); err != nil {
			s.warn("a DNS-SD type is not imported", "type", t.String(), "error", err)
		}
	}
}

// instance returns what is known under an ID, with every subtype under which it was found.
func (s *multiBrowser) instance(id uuid.UUID) (merged dnssd.Instance, ok bool) {
	subtypes := map[string]bool{}
	for t, tb := range s.byType {
		in, found := tb.found[id]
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
