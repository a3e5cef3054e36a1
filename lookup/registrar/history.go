package registrar

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/build"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/internal/lookup/reading"
)

const (
	// answerPartBytes is roughly the most that one part of an answer carries.
	answerPartBytes = 256 << 10
	// maxReaders is how many questions are answered at once, since each may copy the whole history. Others wait.
	maxReaders = 4
)

// startRecording opens the history, and records what has happened since its last entry. The items must have been loaded.
func (r *Registrar) startRecording() {
	rec := &recorder{
		limit: r.config.HistoryBytes, clock: newRunClock(network.From(r.ctx).WallClock), logger: r.config.Logger,
		wake: wake.NewSignal(), hurry: wake.NewSignal(), readers: make(chan struct{}, maxReaders),
	}
	rec.agedAt, rec.agedBy = time.Now(), rec.now()
	started := history.Entry{Kind: history.Started, Detail: "djinn " + build.Version()}
	if r.config.Dir == "" {
		started.Detail += ", in memory, so with no earlier history"
	} else {
		rec.journal = journal{path: filepath.Join(r.config.Dir, historyName), magic: historyMagic}
		aliveAt := rec.load()
		if n := len(rec.kept); n > 0 && rec.kept[n-1].Kind != history.Stopped {
			rec.add(history.Entry{
				Time: max(aliveAt.UnixNano(), rec.kept[n-1].Time), Kind: history.Stopped,
				Detail: "crashed, was killed or lost power, within a minute of this time",
			})
		}
	}
	rec.add(started)
	for _, e := range history.Present(rec.kept) {
		if _, ok := r.items.Get(e.ID); !ok {
			e.Time, e.Kind, e.Before, e.Reason, e.Detail = 0, history.Removed, "", catalog.Lost, "missing when the server started again"
			rec.add(e)
		}
	}
	r.recorder = rec
	r.running.Go(func() { rec.run(r.ctx) })
}

// record adds a change to the history, under the mutex. Same says that the item is as it was.
func (r *Registrar) record(c change, same bool) {
	rev := cmp.Or(c.After, c.Before)
	head := rev.Head()
	e := history.Entry{
		Kind: history.Added, ID: head.ID, Stamp: head.Stamp, Type: head.Type, Record: rev.Encoded,
		Origin: rev.Registration.Origin(), Reason: c.Reason, Detail: c.Detail,
	}
	switch {
	case c.After == nil:
		e.Kind = history.Removed
	case c.Before == nil:
	case head.Home == uuid.Nil && !c.Before.Head().Stamp.SameIncarnation(head.Stamp):
		e.Kind, e.Before, e.Detail = history.Changed, c.Before.Encoded, "taken over by a new holder on "+rev.Registration.holder.Value().Host
	case same:
		return
	default:
		e.Kind, e.Before = history.Changed, c.Before.Encoded
	}
	r.recorder.add(e)
}

func (r *Registrar) readHistory(ctx context.Context, request history.Request, send func(history.Part) error) error {
	if err := request.Validate(); err != nil {
		return err
	}
	offset := history.Offset(request.Now, r.recorder.now())
	if err := wake.Send(ctx, r.recorder.readers, struct{}{}); err != nil {
		return err
	}
	defer func() { <-r.recorder.readers }()
	answer := history.Select(r.recorder.entries(), &request, reading.ViewerOf(ctx), offset)
	for entries := range inParts(answer.Entries, answerPartBytes, func(e history.Entry) int { return e.Size() }) {
		if err := send(history.Part{Entries: entries, More: answer.More, Marks: answer.Marks}); err != nil {
			return err
		}
		answer.Marks = nil
	}
	return nil
}

func (r *Registrar) held(ctx context.Context, request history.HeldRequest) ([]bool, error) {
	if len(request.Moments) > history.MaxMoments {
		return nil, fault.Limit("moments per call", len(request.Moments), history.MaxMoments)
	}
	v, offset := reading.ViewerOf(ctx), history.Offset(request.Now, r.recorder.now())
	if err := wake.Send(ctx, r.recorder.readers, struct{}{}); err != nil {
		return nil, err
	}
	defer func() { <-r.recorder.readers }()
	// Items come first: one that leaves in between is then in the entries.
	holds := map[uuid.UUID]bool{}
	r.mu.RLock()
	for _, m := range request.Moments {
		rev, ok := r.items.Get(m.ID)
		holds[m.ID] = ok && rev.VisibleTo(v)
	}
	r.mu.RUnlock()
	return history.Held(r.recorder.entries(), request.Moments, v, offset, holds), nil
}

func (r *Registrar) about(context.Context, struct{}) (catalog.About, error) {
	stats, now := r.Stats(), network.From(r.ctx).WallClock()
	about := catalog.About{
		Version: build.Version(), Now: now.UnixNano(), Uptime: r.now(),
		PercentFull: int(100 * max(float64(stats.Items)/float64(r.config.MaxItems), float64(stats.Bytes)/float64(r.config.MaxBytes))),
	}
	if err := r.recorder.err(); err != nil {
		about.DiskError = err.Error()
	}
	return about, nil
}
