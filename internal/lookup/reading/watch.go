package reading

import (
	"context"

	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// watchBatch is the most changes that a watcher takes from the history at once.
const watchBatch = 256

// A watcher is one watch being answered. It holds no queue of its own: one that
// falls behind the shared history starts again from a snapshot.
type watcher[R Registration] struct {
	viewer Viewer
	reader *Reader[R]
	query  *catalog.Query
	send   func(catalog.Update) error

	cursor  catalog.Cursor
	buffer  []Change[R]
	pending catalog.Update
	size    int
	// told says that Synced was sent since the start or the last snapshot, and warming what it said.
	told, warming bool
}

// Watch sends what a request asks for until ctx ends. Once ending is closed, it
// sends the rest of the history and returns nil.
func (r *Reader[R]) Watch(ctx context.Context, request catalog.WatchRequest, ending <-chan struct{}, send func(catalog.Update) error) error {
	if err := request.Query.Validate(); err != nil {
		return err
	}
	w := &watcher[R]{viewer: ViewerOf(ctx), reader: r, query: &request.Query, send: send, cursor: request.After}
	for ctx.Err() == nil {
		// A change in what the caller may see is a break in its history.
		rules, rulesChanged := w.viewer.caller.Rules(secure.Lookup)
		ended := wake.IsClosed(ending)
		err := w.advance(ctx, r.Epoch^rules)
		if err != nil || ended && w.cursor.Seq == r.Changes.Last() {
			return err
		}
		if idle := r.joinIdle(w.query, w.cursor.Seq); idle != nil {
			select {
			case <-idle.woken:
			case <-rulesChanged:
			case <-ending:
			case <-ctx.Done():
			}
			w.cursor.Seq = r.leaveIdle(idle)
		}
	}
	return ctx.Err()
}

// advance sends the next part of the history.
func (w *watcher[R]) advance(ctx context.Context, epoch uint64) error {
	restart := func() error { return w.restart(epoch) }
	changes := w.reader.Changes
	last := changes.Last()
	if w.cursor.Epoch != epoch || w.cursor.Seq > last {
		return flow.HoldSnapshot(ctx, restart)
	}
	if wanted := min(last-w.cursor.Seq+1, watchBatch); wanted > uint64(len(w.buffer)) {
		w.buffer = make([]Change[R], wanted)
	}
	batch := changes.Read(w.cursor.Seq, w.buffer)
	defer clear(batch.Values)
	if batch.Missed > 0 {
		return flow.HoldSnapshot(ctx, restart)
	}
	w.cursor.Seq = batch.Last
	if err := w.addChanges(batch.Values); err != nil || !w.told && batch.Last < last {
		return err // a watcher that resumes is not synced until it has caught up
	}
	return w.sync()
}

func (w *watcher[R]) restart(epoch uint64) error {
	revisions, seq := w.reader.Snapshot(w.viewer, w.query)
	w.cursor, w.pending, w.size, w.told = catalog.Cursor{Epoch: epoch, Seq: seq}, catalog.Update{Reset: true}, 0, false
	for _, rev := range revisions {
		if err := w.put(rev); err != nil {
			return err
		}
	}
	return w.sync()
}

// sync sends what is pending with the cursor, unless the client would learn nothing.
func (w *watcher[R]) sync() error {
	warming := w.cursor.Seq < w.reader.WarmAt.Load()
	if w.told && w.warming == warming && len(w.pending.Changes) == 0 {
		return nil
	}
	w.told, w.warming = true, warming
	w.pending.Synced, w.pending.Cursor, w.pending.Warming = true, w.cursor, warming
	return w.flush()
}

func (w *watcher[R]) addChanges(changes []Change[R]) (err error) {
	for _, c := range changes {
		switch {
		case c.After.Selected(w.query, w.viewer):
			err = w.put(c.After)
		case !c.Before.Selected(w.query, w.viewer):
		case c.After == nil:
			last := c.Before.Head()
			err = w.add(catalog.Change{ID: last.ID, Stamp: last.Stamp, Reason: c.Reason, Detail: c.Detail})
		default:
			unmatched := c.After.Head()
			err = w.add(catalog.Change{ID: unmatched.ID, Stamp: unmatched.Stamp, Reason: catalog.Unmatched})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher[R]) put(rev *Revision[R]) error {
	return w.add(catalog.Change{Record: rev.EncodingFor(w.viewer), Term: rev.Registration.WatcherTerm()})
}

// add sends what is pending first if that is much, so that the last change
// always travels with the cursor.
func (w *watcher[R]) add(c catalog.Change) error {
	if w.size >= chunkBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.pending.Changes = append(w.pending.Changes, c)
	w.size += len(c.Record) + 64
	return nil
}

func (w *watcher[R]) flush() error {
	err := w.send(w.pending)
	w.pending, w.size = catalog.Update{}, 0
	return err
}
