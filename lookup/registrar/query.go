package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/catalog"
	"github.com/djinn/djinn/internal/codec"
	"github.com/djinn/djinn/internal/fault"
	"github.com/djinn/djinn/internal/sequence"
)

const (
	// chunkBytes is roughly the most that one answer or update carries.
	chunkBytes = 256 << 10
	watchBatch = 256
)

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

// A watcher is one watch being answered. It holds no queue of its own: one that
// falls behind the shared history starts again from a snapshot.
type watcher struct {
	viewer
	query   *catalog.Query
	send    func(catalog.Update) error
	pending catalog.Update
	size    int
}

func (r *Registrar) watch(ctx context.Context, request catalog.WatchRequest, send func(catalog.Update) error) error {
	if err := request.Query.Validate(); err != nil {
		return err
	}
	defer r.watches.Add(-1)
	if open := int(r.watches.Add(1)); open > r.config.MaxWatches {
		return fault.Limit("watches", open, r.config.MaxWatches)
	}
	w := &watcher{viewer: viewerOf(ctx), query: &request.Query, send: send}
	after := request.After.Seq
	resumable := request.After.Epoch == r.epoch && after <= r.changes.Last()
	told, warming := false, false
	var buffer []change
	for {
		var batch sequence.Batch[change]
		if resumable {
			if wanted := min(r.changes.Last()-after+1, watchBatch); wanted > uint64(len(buffer)) {
				buffer = make([]change, wanted)
			}
			batch = r.changes.Read(after, buffer)
		}
		var err error
		if !resumable || batch.Missed > 0 {
			resumable, told = true, false
			after, err = r.sendSnapshot(w)
		} else {
			after, err = batch.Last, w.addChanges(batch.Values)
			clear(batch.Values)
		}
		if err != nil {
			return err
		}
		if !told && len(batch.Values) == watchBatch {
			continue // a watcher that resumes is not synced until it has caught up
		}
		if nowWarming := after < r.warmAt.Load(); !told || warming != nowWarming || len(w.pending.Changes) > 0 {
			told, warming = true, nowWarming
			w.pending.Synced, w.pending.Cursor, w.pending.Warming = true, catalog.Cursor{Epoch: r.epoch, Seq: after}, warming
			if err := w.flush(); err != nil {
				return err
			}
		}
		if batch.More != nil {
			select {
			case <-batch.More:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (r *Registrar) sendSnapshot(w *watcher) (seq uint64, err error) {
	entries, seq := r.snapshot(w.viewer, w.query)
	w.pending, w.size = catalog.Update{Reset: true}, 0
	for _, e := range entries {
		if err := w.add(catalog.Change{Record: w.encoding(e)}); err != nil {
			return 0, err
		}
	}
	return seq, nil
}

func (w *watcher) addChanges(changes []change) (err error) {
	for _, c := range changes {
		switch {
		case w.selects(w.query, c.after):
			err = w.add(catalog.Change{Record: w.encoding(c.after)})
		case !w.selects(w.query, c.before):
		case c.after == nil:
			err = w.add(catalog.Change{ID: c.before.ID, Stamp: c.before.Stamp, Reason: c.reason})
		default:
			err = w.add(catalog.Change{ID: c.after.ID, Stamp: c.after.Stamp, Reason: catalog.Unmatched})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add sends what is pending first if that is much, so that the last change
// always travels with the cursor.
func (w *watcher) add(c catalog.Change) error {
	if w.size >= chunkBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.pending.Changes = append(w.pending.Changes, c)
	w.size += len(c.Record) + 64
	return nil
}

func (w *watcher) flush() error {
	err := w.send(w.pending)
	w.pending, w.size = catalog.Update{}, 0
	return err
}
