package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// chunkBytes is roughly the most that one answer or update carries.
const chunkBytes = 256 << 10

type answer = catalog.Answer[codec.Raw]

func checkSearch(search *catalog.Search) error {
	if search.Max < 0 {
		return fault.Invalidf("cannot look up %d items", search.Max)
	}
	return search.Query.Validate()
}

// lookup answers in one frame, or says that list must be used.
func (r *Registrar) lookup(ctx context.Context, search catalog.Search) (found answer, err error) {
	if err := checkSearch(&search); err != nil {
		return found, err
	}
	r.lookups.Add(1)
	v, size := viewerOf(ctx), 0
	r.mu.RLock()
	defer r.mu.RUnlock()
	for e := range r.items.Select(&search.Query) {
		if !v.maySee(e) {
			continue
		}
		if found.Total++; found.Total > search.Max {
			continue
		}
		if size += len(e.encoded); size > chunkBytes {
			return answer{Large: true}, nil
		}
		found.Records = append(found.Records, v.encoding(e))
	}
	return found, nil
}

func (r *Registrar) list(ctx context.Context, search catalog.Search, send func(answer) error) error {
	if err := checkSearch(&search); err != nil {
		return err
	}
	v := viewerOf(ctx)
	entries, _ := r.snapshot(v, &search.Query)
	part, size := answer{Total: len(entries)}, 0
	for _, e := range entries[:min(search.Max, len(entries))] {
		part.Records = append(part.Records, v.encoding(e))
		if size += len(e.encoded); size >= chunkBytes {
			if err := send(part); err != nil {
				return err
			}
			part.Records, size = part.Records[:0], 0
		}
	}
	return send(part)
}

// snapshot returns the matches at one moment, and that moment's place in the history.
func (r *Registrar) snapshot(v viewer, q *catalog.Query) (entries []*entry, seq uint64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for e := range r.items.Select(q) {
		if v.maySee(e) {
			entries = append(entries, e)
		}
	}
	return entries, r.changes.Last()
}
