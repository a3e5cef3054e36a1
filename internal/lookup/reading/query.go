package reading

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// chunkBytes is roughly the most that one answer or update carries.
const chunkBytes = 256 << 10

// chunkRecords is more than fit in chunkBytes, unless they are tiny.
const chunkRecords = 4096

// usualResults is how many results are gathered without an allocation.
const usualResults = 128

// History is how many changes a watcher may miss and still resume.
var History = sequence.Limits{Count: 16384, Bytes: 16 << 20}

// An Answer holds encoded records.
type Answer = catalog.Answer[codec.Raw]

// A Reader answers from a table. The table's owner changes Items and calls Append under Mu.
type Reader[R Registration] struct {
	Mu      *sync.RWMutex
	Items   *catalog.Table[*Revision[R]]
	Changes *sequence.Log[Change[R]]
	// Epoch names the history in Changes, and is not zero.
	Epoch uint64
	// WarmAt is the place in Changes before which holders may have yet to register again.
	WarmAt atomic.Uint64

	idle idleWatchers
}

func checkSearch(search *catalog.Search) error {
	if search.Max < 0 {
		return fault.Invalidf("cannot look up %d items", search.Max)
	}
	return search.Query.Validate()
}

// Lookup answers in one frame, or says that List must be used.
func (r *Reader[R]) Lookup(ctx context.Context, search catalog.Search) (found Answer, err error) {
	if err := checkSearch(&search); err != nil {
		return found, err
	}
	v, revisions := ViewerOf(ctx), make([]*Revision[R], 0, usualResults)
	r.Mu.RLock()
	defer r.Mu.RUnlock()
	for rev := range r.Items.Select(&search.Query) {
		if !rev.VisibleTo(v) {
			continue
		}
		if found.Total++; found.Total > search.Max {
			continue
		}
		if revisions = append(revisions, rev); len(revisions) > chunkRecords {
			return Answer{Large: true}, nil
		}
	}
	// In a loop of their own, the revisions come from memory side by side, and not one after another.
	size := 0
	found.Records = make([]codec.Raw, len(revisions))
	for i, rev := range revisions {
		found.Records[i] = rev.EncodingFor(v)
		size += len(found.Records[i])
	}
	if size > chunkBytes {
		return Answer{Large: true}, nil
	}
	prefetch(found.Records)
	return found, nil
}

// prefetch reads a byte of each cache line at the start of each record, so that copying them waits for memory once.
func prefetch(records []codec.Raw) {
	var sum byte
	for _, record := range records {
		for i := 0; i < min(len(record), 512); i += 64 {
			sum += record[i]
		}
	}
	runtime.KeepAlive(sum)
}

// List answers in as many frames as it takes.
func (r *Reader[R]) List(ctx context.Context, search catalog.Search, send func(Answer) error) error {
	if err := checkSearch(&search); err != nil {
		return err
	}
	return flow.HoldSnapshot(ctx, func() error { return r.list(ViewerOf(ctx), &search, send) })
}

func (r *Reader[R]) list(v Viewer, search *catalog.Search, send func(Answer) error) error {
	revisions, _ := r.Snapshot(v, &search.Query)
	part, size := Answer{Total: len(revisions)}, 0
	for _, rev := range revisions[:min(search.Max, len(revisions))] {
		part.Records = append(part.Records, rev.EncodingFor(v))
		if size += len(rev.Encoded); size >= chunkBytes {
			if err := send(part); err != nil {
				return err
			}
			part.Records, size = part.Records[:0], 0
		}
	}
	return send(part)
}

// Snapshot returns the matches at one moment, and that moment's place in the history.
func (r *Reader[R]) Snapshot(v Viewer, q *catalog.Query) (revisions []*Revision[R], seq uint64) {
	r.Mu.RLock()
	defer r.Mu.RUnlock()
	for rev := range r.Items.Select(q) {
		if rev.VisibleTo(v) {
			revisions = append(revisions, rev)
		}
	}
	return revisions, r.Changes.Last()
}
