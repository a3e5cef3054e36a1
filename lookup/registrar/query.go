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
	for rev := range r.items.Select(&search.Query) {
		if !v.maySee(rev) {
			continue
		}
		if found.Total++; found.Total > search.Max {
			continue
		}
		if size += len(rev.encoded); size > chunkBytes {
			return answer{Large: true}, nil
		}
		found.Records = append(found.Records, v.encoding(rev))
	}
	return found, nil
}

func (r *Registrar) list(ctx context.Context, search catalog.Search, send func(answer) error) error {
	if err := checkSearch(&search); err != nil {
		return err
	}
	v := viewerOf(ctx)
	revisions, _ := r.snapshot(v, &search.Query)
	part, size := answer{Total: len(revisions)}, 0
	for _, rev := range revisions[:min(search.Max, len(revisions))] {
		part.Records = append(part.Records, v.encoding(rev))
		if size += len(rev.encoded); size >= chunkBytes {
			if err := send(part); err != nil {
				return err
			}
			part.Records, size = part.Records[:0], 0
		}
	}
	return send(part)
}

// snapshot returns the matches at one moment, and that moment's place in the history.
func (r *Registrar) snapshot(v viewer, q *catalog.Query) (revisions []*revision, seq uint64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for rev := range r.items.Select(q) {
		if v.maySee(rev) {
			revisions = append(revisions, rev)
		}
	}
	return revisions, r.changes.Last()
}
