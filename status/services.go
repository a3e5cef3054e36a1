package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// A service flaps if it leaves flapCount times in flapTime.
	flapCount = 10
	flapTime  = time.Hour
	// historyLimit bounds what is read of the history.
	historyLimit = 10_000
)

func isOwn(item lookup.Item) bool { return (*catalog.Item)(&item).IsOwn() }

func isUnmeant(e lookup.PastEvent) bool { return e.Kind == lookup.Removed && !e.Deliberate }

func (s *survey) countServices(ctx context.Context) {
	items, err := s.node.Lookup(ctx, lookup.Template{})
	if err != nil && len(s.Servers) > 0 {
		s.note("the services could not be counted: %v", err)
	}
	types := map[string]bool{}
	var unreached []lookup.Item
	for _, item := range items {
		inReach := func(server Server) bool { return server.ID == item.ID }
		if !isOwn(item) {
			s.Counts.Services++
			types[item.Types[0]] = true
		} else if item.Is(catalog.RegistrarType) && !slices.ContainsFunc(s.Servers, inReach) {
			unreached = append(unreached, item)
		}
	}
	s.Counts.Types = len(types)
	s.probe(ctx, unreached)
}

// readHistory finds what is missing and what flaps. It returns those of Djinn's own services that have gone.
func (s *survey) readHistory(ctx context.Context) (own []lookup.Item) {
	now := s.now(ctx)
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	gone, err := lookup.FindGone(ctx, s.node.Client, lookup.Template{}, lookup.HistoryOptions{Since: now.Add(-history.MissingTime), Limit: historyLimit, All: true})
	if err != nil {
		if !errors.Is(err, remote.ErrNoMethod) { // which is a problem already
			s.note("what is missing is not known: %v", err)
		}
		return nil
	}
	if gone.More {
		s.note("only the last %d services to go were looked at", historyLimit)
	}
	for _, e := range slices.Backward(gone.Events) {
		back := func(server Server) bool {
			return history.Replaces(server.Host, server.Addr, server.Started, catalog.Item(e.Item), e.Time)
		}
		switch {
		case !isOwn(e.Item) && isUnmeant(e):
			s.Missing = append(s.Missing, e)
		case e.Item.Is(catalog.RegistrarType) && isUnmeant(e) && !slices.ContainsFunc(s.Servers, back):
			s.problem(fmt.Sprintf("the server on %s went missing %v ago", e.Item.Name, now.Sub(e.Time).Round(time.Second)),
				"start it again, or mend its network; if it is gone for good, this clears a day after it went")
		case isOwn(e.Item):
			own = append(own, e.Item)
		}
	}
	// If this fails, there is only less to say.
	recent, _ := lookup.ReadHistory(ctx, s.node.Client, lookup.Template{}, lookup.HistoryOptions{Since: now.Add(-flapTime), Limit: historyLimit, NoChanges: true})
	s.findFlapping(recent.Events)
	return own
}

func (s *survey) findFlapping(events []lookup.PastEvent) {
	departures := map[uuid.UUID]int{}
	events = slices.DeleteFunc(events, func(e lookup.PastEvent) bool { return !isUnmeant(e) })
	for _, e := range events {
		departures[e.ID]++
	}
	for _, e := range slices.Backward(events) {
		if n := departures[e.ID]; n >= flapCount {
			s.problem(fmt.Sprintf("%s %q has gone %d times in the last hour, lately with: %s", e.Item.Types[0], e.Item.Name, n, e.Detail),
				fmt.Sprintf("see 'djinn history --id %s'; if its network is at fault, a longer --lease rides that out", e.ID))
		}
		delete(departures, e.ID)
	}
}
