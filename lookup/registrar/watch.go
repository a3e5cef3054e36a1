package registrar

import (
	"context"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// watchBatch is the most changes that a watcher takes from the history at once.
const watchBatch = 256

// A watcher is one watch being answered. It holds no queue of its own: one that
// falls behind the shared history starts again from a snapshot.
type watcher struct {
	viewer
	registrar *Registrar
	query     *catalog.Query
	send      func(catalog.Update) error

	cursor  catalog.Cursor
	buffer  []change
	pending catalog.Update
	size    int
	// told says that Synced was sent since the start or the last snapshot, and warming what it said.
	told, warming bool
}

func (r *Registrar) watch(ctx context.Context, request catalog.WatchRequest, send func(catalog.Update) error) error {
	if err := request.Query.Validate(); err != nil {
		return err
	}
	defer r.watches.Add(-1)
	if open := int(r.watches.Add(1)); open > r.config.MaxWatches {
		return fault.Limit("watches", open, r.config.MaxWatches)
	}
	w := &watcher{viewer: viewerOf(ctx), registrar: r, query: &request.Query, send: send, cursor: r.resumeFrom(request.After)}
	for ctx.Err() == nil {
		// A change in what the caller may see is a break in its history.
		rules, rulesChanged := w.caller.Rules(secure.Lookup)
		more, err := w.advance(r.epoch ^ rules)
		if err != nil {
			return err
		}
		if more != nil {
			select {
			case <-more:
			case <-rulesChanged:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// advance sends the next part of the history. If there is none, more closes when there is.
func (w *watcher) advance(epoch uint64) (more <-chan struct{}, err error) {
	changes := w.registrar.changes
	last := changes.Last()
	if w.cursor.Epoch != epoch || w.cursor.Seq > last {
		return nil, w.restart(epoch)
	}
	if wanted := min(last-w.cursor.Seq+1, watchBatch); wanted > uint64(len(w.buffer)) {
		w.buffer = make([]change, wanted)
	}
	batch := changes.Read(w.cursor.Seq, w.buffer)
	defer clear(batch.Values)
	if batch.Missed > 0 {
		return nil, w.restart(epoch)
	}
	w.cursor.Seq = batch.Last
	if err := w.addChanges(batch.Values); err != nil || !w.told && batch.Last < last {
		return nil, err // a watcher that resumes is not synced until it has caught up
	}
	return batch.More, w.sync()
}

func (w *watcher) restart(epoch uint64) error {
	revisions, seq := w.registrar.snapshot(w.viewer, w.query)
	w.cursor, w.pending, w.size, w.told = catalog.Cursor{Epoch: epoch, Seq: seq}, catalog.Update{Reset: true}, 0, false
	for _, rev := range revisions {
		if err := w.add(catalog.Change{Record: w.encoding(rev)}); err != nil {
			return err
		}
	}
	return w.sync()
}

// sync sends what is pending with the cursor, unless the client would learn nothing.
func (w *watcher) sync() error {
	warming := w.cursor.Seq < w.registrar.warmAt.Load()
	if w.told && w.warming == warming && len(w.pending.Changes) == 0 {
		return nil
	}
	w.told, w.warming = true, warming
	w.pending.Synced, w.pending.Cursor, w.pending.Warming = true, w.cursor, warming
	return w.flush()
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
