package registrar

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/history"
)

const (
	historyName  = "history.journal"
	historyMagic = "djinn-history"
	// aliveInterval is how often the file's time is set, which after a crash says when that was.
	// It is also how often changes alone are synced, so that a chatty item does not wear out a flash card.
	aliveInterval = time.Minute
	// ageInterval is how often entries are dropped for their age.
	ageInterval = time.Hour
)

// A recorder keeps the history. Adding to it costs an append: one goroutine thins it and writes it, later.
type recorder struct {
	limit  int
	logger *slog.Logger
	// wake is signalled by the first fresh entry, and hurry when they are many.
	wake, hurry wake.Signal
	readers     chan struct{} // has an element for each question being answered

	// Only run uses these, and after it close.
	journal  journal // with no path, nothing is written
	keptSize int
	syncedAt time.Time // when changes last were
	failed   bool      // so that a full disk is tried only once in a while
	// Entries from before oldest go. It was worked out at agedAt, when the clock read agedBy.
	oldest         int64
	agedAt, agedBy time.Time

	mu          sync.Mutex
	clock       runClock
	kept, fresh []*history.Entry // Entries and the lists' elements never change, so readers need no lock.
	freshSize   int
	last        int64
	saveErr     error
}

// load reads the file, and returns when it was last known to be in use. A history
// never keeps a registrar from starting: a damaged file is set aside, and read as far as it is whole.
func (rec *recorder) load() (aliveAt time.Time) {
	info, err := os.Stat(rec.journal.path)
	if err != nil {
		return aliveAt
	}
	blocks, err := rec.journal.read()
	for _, block := range blocks {
		entries, undecodable := codec.Decode[[]*history.Entry](codec.Raw(block))
		if undecodable != nil {
			err = undecodable
			break
		}
		rec.kept = append(rec.kept, slices.DeleteFunc(entries, func(e *history.Entry) bool { return e == nil })...)
	}
	if err != nil {
		aside := rec.journal.path + ".damaged"
		rec.logger.Warn("part of the history cannot be read", "read", len(rec.kept), "aside", aside,
			"err", errors.Join(err, os.Rename(rec.journal.path, aside)))
	}
	rec.agedBy = info.ModTime()
	rec.age()
	return info.ModTime()
}

// now returns the time by the clock that dates the entries.
func (rec *recorder) now() time.Time {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	now := rec.clock.now()
	if rec.clock.step != 0 {
		rec.wake.Notify()
	}
	return now
}

// add records an entry, at the present time unless it has one.
func (rec *recorder) add(e history.Entry) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if e.Time == 0 {
		e.Time = rec.clock.now().UnixNano()
	}
	// No two entries share a time, so that a reader can page by it.
	if e.Time <= rec.last && rec.last-e.Time < int64(minStep) {
		e.Time = rec.last + 1
	}
	rec.last, rec.fresh, rec.freshSize = e.Time, append(rec.fresh, &e), rec.freshSize+e.Size()
	switch {
	case len(rec.fresh) == 1:
		rec.wake.Notify()
	case rec.freshSize > 2*rec.limit: // The disk has stalled.
		rec.fresh = history.Thin(rec.fresh, rec.limit, 0)
		rec.freshSize = history.SizeOf(rec.fresh)
	case rec.freshSize > rec.limit/2:
		rec.hurry.Notify()
	}
}

// entries returns the whole history, oldest first.
func (rec *recorder) entries() []*history.Entry {
	rec.mu.Lock()
	kept, fresh := rec.kept, rec.fresh
	rec.mu.Unlock()
	if len(fresh) == 0 {
		return kept
	}
	return slices.Concat(kept, fresh)
}

func (rec *recorder) run(ctx context.Context) {
	alive := time.Tick(aliveInterval)
	for ctx.Err() == nil {
		select {
		case <-rec.wake:
			wake.Within(ctx, saveDelay, rec.hurry)
		case <-alive:
			rec.failed, rec.syncedAt = false, time.Time{}
		case <-ctx.Done():
		}
		rec.flush()
	}
}

// flush moves the fresh entries among the kept ones, and to disk.
func (rec *recorder) flush() {
	rec.mu.Lock()
	fresh, size := rec.fresh, rec.freshSize
	// As many again are likely, and growing to that would copy them several times.
	rec.kept, rec.fresh, rec.freshSize = append(rec.kept, fresh...), make([]*history.Entry, 0, len(fresh)+len(fresh)/8), 0
	redated := rec.redate()
	rec.mu.Unlock()

	rec.keptSize += size
	aged := false
	if before := len(rec.kept); time.Since(rec.agedAt) >= ageInterval {
		rec.age()
		aged = len(rec.kept) < before
	} else if rec.keptSize > rec.limit {
		rec.thin()
	}
	switch {
	case rec.journal.path == "" || rec.failed:
	// Rewriting for age alone is put off until it halves the file, or the next start.
	case redated || rec.journal.file == nil || rec.journal.size+size > 2*rec.limit || aged && rec.journal.size > 2*rec.keptSize:
		rec.noteSaved(rec.journal.rewrite(historyBlocks(rec.kept)))
	default:
		rec.noteSaved(rec.append(fresh))
	}
}

// append writes entries at once, so that they outlast the process. If they are all changes, their sync may wait.
func (rec *recorder) append(entries []*history.Entry) error {
	if len(entries) > 0 {
		for payload := range historyBlocks(entries) {
			if err := rec.journal.append(payload); err != nil {
				return err
			}
		}
	}
	if time.Since(rec.syncedAt) < aliveInterval && !slices.ContainsFunc(entries, isNoChange) {
		return nil
	}
	if slices.ContainsFunc(entries, isChange) {
		rec.syncedAt = time.Now()
	}
	return rec.journal.sync()
}

func (rec *recorder) noteSaved(err error) {
	if err == nil {
		_ = os.Chtimes(rec.journal.path, time.Time{}, rec.now()) // Without it, a crash is dated by the last entry.
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if err != nil && rec.saveErr == nil {
		rec.logger.Error("the history goes on in memory", "err", err)
	}
	rec.saveErr, rec.failed = err, err != nil
}

func isChange(e *history.Entry) bool   { return e.Kind == history.Changed }
func isNoChange(e *history.Entry) bool { return !isChange(e) }

// redate corrects this run's entries if the clock has been set. It runs under the mutex, with none fresh.
func (rec *recorder) redate() bool {
	rec.clock.now()
	step := int64(rec.clock.step)
	if step == 0 {
		return false
	}
	rec.kept, rec.last, rec.clock.step = slices.Clone(rec.kept), rec.last+step, 0
	for i, e := range slices.Backward(rec.kept) {
		rec.kept[i] = new(*e)
		if rec.kept[i].Time += step; e.Kind == history.Started {
			break
		}
	}
	return true
}

// age drops what is too old both by the clock and by its reading last time, so that one wrong reading empties nothing.
func (rec *recorder) age() {
	now := rec.now()
	rec.oldest = min(now.UnixNano(), rec.agedBy.UnixNano()) - int64(history.MaxAge)
	rec.agedAt, rec.agedBy = time.Now(), now
	rec.thin()
}

func (rec *recorder) thin() {
	kept := history.Thin(rec.kept, rec.limit, rec.oldest)
	rec.keptSize = history.SizeOf(kept)
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.kept = kept
}

func historyBlocks(entries []*history.Entry) iter.Seq[[]byte] {
	return payloadsOf(inParts(entries, blockBytes, (*history.Entry).Size))
}

// inParts yields entries in one or more parts of about size bytes.
func inParts[E any](entries []E, size int, sizeOf func(E) int) iter.Seq[[]E] {
	return func(yield func([]E) bool) {
		for {
			n := 0
			for left := size; n < len(entries) && left > 0; n++ {
				left -= sizeOf(entries[n])
			}
			if !yield(entries[:n]) || n == len(entries) {
				return
			}
			entries = entries[n:]
		}
	}
}

func (rec *recorder) err() error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.saveErr
}

// close records a clean stop. Run must have returned.
func (rec *recorder) close() {
	rec.add(history.Entry{Kind: history.Stopped, Detail: "shut down"})
	rec.failed = false
	rec.flush()
	rec.journal.close()
}
