package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/status"
)

// statusTimeout covers every question of a status running out of time.
const statusTimeout = 30 * time.Second

func readHistory(r *Request) (any, error) { return r.askHistory(lookup.ReadHistory) }

func findGone(r *Request) (any, error) { return r.askHistory(lookup.FindGone) }

func (r *Request) askHistory(ask func(context.Context, *lookup.Client, lookup.Template, lookup.HistoryOptions) (lookup.History, error)) (any, error) {
	template := r.serviceTemplate()
	options := lookup.HistoryOptions{
		Since: r.pastTime("since"), Until: r.pastTime("until"), Limit: r.count("limit", 0, 1, history.MaxLimit),
		NoChanges: r.Params.Has("changes") && !r.flag("changes"), All: r.flag("all"),
	}
	return answer(r, 0, func(ctx context.Context) (lookup.History, error) {
		h, err := ask(ctx, r.node.Client, template, options)
		r.pastForCaller(h.Events)
		return h, cmp.Or(err, r.Charge(sizeOfPast(h.Events)))
	})
}

// sizeOfPast is about what events take as JSON.
func sizeOfPast(events []lookup.PastEvent) (size int) {
	const besideAttributes = 512
	for _, e := range events {
		size += besideAttributes
		for _, t := range slices.Concat(e.Item.Attributes, e.Previous.Attributes) {
			size += t.Size()
		}
	}
	return size
}

func (r *Request) pastTime(name string) time.Time {
	if !r.Params.Has(name) {
		return time.Time{}
	}
	t, err := history.ParseTime(r.Params.Get(name), time.Now())
	if err != nil {
		r.fail(fault.Invalidf("%s=%w", name, err))
	}
	return t
}

func (r *Request) pastForCaller(events []lookup.PastEvent) {
	for i, e := range events {
		events[i].Item, events[i].Previous = r.forCaller(e.Item), r.forCaller(e.Previous)
	}
}

func siteStatus(r *Request) (any, error) {
	return answer(r, statusTimeout+min(r.node.Timeout(), MaxWait), func(ctx context.Context) (status.Report, error) {
		report, err := status.Check(ctx, r.node)
		r.pastForCaller(report.Missing)
		return report, err
	})
}

// asCaller puts a deregistration down to the caller, where the node is not the caller's own.
func (r *Request) asCaller(ctx context.Context) context.Context {
	switch {
	case r.session != nil:
		return ctx
	case r.Local:
		return catalog.WithActor(ctx, "an HTTP client on the server's machine")
	}
	return catalog.WithActor(ctx, "an HTTP client at "+r.Addr.String())
}
