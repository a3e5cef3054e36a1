package registrar

import (
	"context"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/reading"
)

func (r *Registrar) lookup(ctx context.Context, search catalog.Search) (reading.Answer, error) {
	found, err := r.reader.Lookup(ctx, search)
	if err == nil {
		r.lookups.Add(1)
	}
	return found, err
}

func (r *Registrar) watch(ctx context.Context, request catalog.WatchRequest, send func(catalog.Update) error) error {
	defer r.watches.Add(-1)
	if open := int(r.watches.Add(1)); open > r.config.MaxWatches {
		return fault.Limit("watches", open, r.config.MaxWatches)
	}
	request.After = r.resumeFrom(request.After)
	if caller := secure.CallerFrom(ctx); caller.Limited() {
		send = markRestricted(caller, request.Query.Types, send)
	}
	return r.reader.Watch(ctx, request, nil, send)
}

// markRestricted sets Restricted on each snapshot that the ACL may have thinned. That tells nothing of what is hidden.
func markRestricted(caller *secure.Caller, types []string, send func(catalog.Update) error) func(catalog.Update) error {
	if len(types) == 0 {
		types = []string{"*"}
	}
	return func(update catalog.Update) error {
		update.Restricted = update.Reset && !slices.ContainsFunc(types, func(name string) bool { return caller.May(secure.Lookup, name) })
		return send(update)
	}
}
