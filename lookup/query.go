package lookup

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/remote"
)

// stragglerWait is how long a silent registrar is waited for once another has answered.
const stragglerWait = 250 * time.Millisecond

// Lookup asks every registrar in reach or, with none, the peers that may match. It
// returns each matching item once, in order of name. No match is no error. If nobody
// answers within the client's timeout, the error is [ErrNoRegistrar]. So it is if peers
// were heard and time ran out while they were answering, or if one stays silent and no other
// has a match. Beside matches, a silent peer is logged as a warning.
func (c *Client) Lookup(ctx context.Context, template Template) ([]Item, error) {
	items, _, err := c.LookupN(ctx, template, math.MaxInt32)
	return items, err
}

// LookupN is Lookup for at most n items; with 0 it only counts. Total is the
// most matches known to any one registrar, or the number seen if that is more.
func (c *Client) LookupN(ctx context.Context, template Template, n int) (items []Item, total int, err error) {
	search, err := newSearch(template, n)
	if err != nil {
		return nil, 0, err
	}
	items, total, err = c.searchItems(ctx, search)
	if err != nil {
		return nil, 0, err
	}
	for i := range items {
		items[i].Endpoints = c.rank(items[i].Endpoints)
	}
	return items[:min(n, len(items))], total, nil
}

func newSearch(template Template, n int) (*catalog.Search, error) {
	if n < 0 {
		return nil, fault.Invalidf("cannot look up %d items", n)
	}
	return &catalog.Search{Query: template.query, Max: n}, template.err
}

// searchItems is search for a caller that needs no stamps. The items are in order of name.
func (c *Client) searchItems(ctx context.Context, search *catalog.Search) ([]Item, int, error) {
	if registrars := c.known(); len(registrars) == 1 {
		route := routeTo(registrars[0])
		found, err := remote.Call[soleAnswer](ctx, route, catalog.MethodLookup, search, remote.Idempotent)
		if err == nil && !found.Large {
			return found.Records.sorted(), found.Total, nil
		}
		var listed answer
		if err == nil {
			listed, err = listAt(ctx, route, search, listed, func() {})
		}
		if !errors.Is(err, remote.ErrUnreachable) {
			return itemsOf(listed.Records), listed.Total, catalog.ExplainRefusal(err, "the server")
		}
	}
	records, total, err := c.search(ctx, search)
	return itemsOf(records), total, err
}

// search merges the registrars' answers. If it loses them all, it looks for others.
func (c *Client) search(ctx context.Context, search *catalog.Search) ([]catalog.Record, int, error) {
	deadline := time.Now().Add(c.config.Timeout)
	// The first search runs even if ctx has ended, so that its error says what was tried.
	merged, err := c.searchAll(ctx, search, deadline)
	err = catalog.ExplainRefusal(err, "the server")
	// ErrNoRegistrar comes when time is up, and may wrap why a peer could not be reached.
	if !errors.Is(err, remote.ErrUnreachable) || errors.Is(err, ErrNoRegistrar) {
		return merged.Records, merged.Total, err
	}
	for range backoff.Attempts(ctx, 2*time.Millisecond, 100*time.Millisecond) {
		if merged, err = c.searchAll(ctx, search, deadline); !errors.Is(err, remote.ErrUnreachable) {
			return merged.Records, merged.Total, err
		}
		if time.Now().After(deadline) {
			return nil, 0, fault.Errorf(ErrNoRegistrar, "no registrar answered: %w", err)
		}
	}
	return nil, 0, ctx.Err()
}

func (c *Client) searchAll(ctx context.Context, search *catalog.Search, deadline time.Time) (answer, error) {
	fromPeers, status := c.searchPeers(ctx, search, deadline)
	if status != (peer.Status{}) {
		switch inReach, _ := c.finder.Current(); {
		case len(inReach) > 0:
		case errors.Is(status.Failure, peer.ErrCrowded):
			return answer{}, peer.ErrCrowded
		case catalog.LacksOperator(status.Failure):
			return answer{}, status.Failure
		case fromPeers != nil && (status.Settled || ctx.Err() == nil):
			return *fromPeers, c.judgeShortfall(fromPeers, status)
		}
	}
	registrars, err := c.registrars(ctx, deadline)
	if err != nil {
		return answer{}, c.unanswered(err, &search.Query, status)
	}
	if len(registrars) == 1 && fromPeers == nil {
		return searchAt(ctx, routeTo(registrars[0]), search, func() {})
	}
	outcomes := askAll(ctx, registrars, func(ctx context.Context, registrar discovery.Registrar, progress func()) (answer, error) {
		return searchAt(ctx, routeTo(registrar), search, progress)
	}, true)
	if fromPeers != nil { // A registrar that has just appeared may not have their items yet.
		outcomes = append(outcomes, outcome[answer]{value: *fromPeers})
	}
	return mergeAnswers(outcomes)
}

func routeTo(registrar discovery.Registrar) remote.Route {
	return registrar.Conn.Service(catalog.Service)
}

func searchAt(ctx context.Context, target remote.Target, search *catalog.Search, progress func()) (answer, error) {
	whole, err := remote.Call[answer](ctx, target, catalog.MethodLookup, search, remote.Idempotent)
	if err != nil || !whole.Large {
		return whole, err
	}
	return listAt(ctx, target, search, whole, progress)
}

// listAt completes an answer that is too large for one frame.
func listAt(ctx context.Context, target remote.Target, search *catalog.Search, whole answer, progress func()) (answer, error) {
	progress()
	for part, err := range remote.Stream[answer](ctx, target, catalog.MethodList, search) {
		if errors.Is(err, remote.ErrOutcomeUnknown) {
			err = fault.Errorf(remote.ErrUnreachable, "%w", err)
		}
		if err != nil {
			return answer{}, err
		}
		progress()
		whole.Total, whole.Records = part.Total, append(whole.Records, part.Records...)
	}
	return whole, nil
}

// mergeAnswers keeps the latest state of each item. It fails only if every registrar did.
func mergeAnswers(outcomes []outcome[answer]) (answer, error) {
	var merged answer
	var failure error
	answered := false
	places := map[uuid.UUID]int{}
	for _, o := range outcomes {
		if o.err != nil {
			failure = o.err
			continue
		}
		answered = true
		for _, record := range o.value.Records {
			i, seen := places[record.ID]
			if !seen {
				places[record.ID] = len(merged.Records)
				merged.Records = append(merged.Records, record)
				continue
			}
			if record.Precedence(&merged.Records[i]) > 0 {
				merged.Records[i] = record
			}
		}
		merged.Total = max(merged.Total, o.value.Total, len(merged.Records))
	}
	if !answered {
		return answer{}, failure
	}
	return merged, nil
}

type outcome[T any] struct {
	value T
	err   error
}

// askAll asks each registrar at once. If impatient, then once one has succeeded
// it gives up when stragglerWait passes with no answer and no call of progress.
func askAll[T any](ctx context.Context, registrars []discovery.Registrar,
	ask func(ctx context.Context, registrar discovery.Registrar, progress func()) (T, error), impatient bool,
) []outcome[T] {
	outcomes := make([]outcome[T], len(registrars))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var patience *time.Timer
	extend := func(start bool) {
		mu.Lock()
		defer mu.Unlock()
		if patience != nil {
			patience.Reset(stragglerWait)
		} else if start {
			patience = time.AfterFunc(stragglerWait, cancel)
		}
	}
	var asking sync.WaitGroup
	for i, registrar := range registrars {
		asking.Go(func() {
			o := &outcomes[i]
			o.value, o.err = ask(ctx, registrar, func() { extend(false) })
			extend(impatient && o.err == nil)
		})
	}
	asking.Wait()
	if patience != nil {
		patience.Stop()
	}
	return outcomes
}
