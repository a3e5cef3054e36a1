package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/fault"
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
	return r.reader.Watch(ctx, request, nil, send)
}
