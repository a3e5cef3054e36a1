package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/history"
	"github.com/djinn/djinn/remote"
)

const defaultHistoryLimit = 1000

// The kinds that only a [History] has. They are a server's own, and have no item.
const (
	Started = EventKind(history.Started)
	Stopped = EventKind(history.Stopped)
)

// HistoryOptions narrows a [History]. The zero value asks for the newest 1,000 events.
type HistoryOptions struct {
	// Since is the first time wanted, and Until the first that is not.
	Since, Until time.Time
	// Limit is the most events to return, up to 100,000. The newest are kept.
	Limit int
	// NoChanges leaves out [Changed].
	NoChanges bool
	// All lets the zero Template select Djinn's own services too.
	All bool
}

// A History is what the registrars in reach remember.
type History struct {
	// Events come oldest first.
	Events []PastEvent `json:"events"`
	// More says that the limit left out older events. Ask again, until the time of the first.
	More bool `json:"more"`
	// Partial says that a server did not give its record, so that what only it saw is left out.
	Partial bool `json:"partial"`
	// Notes tell people why events may be missing.
	Notes []string `json:"notes"`
}

// A PastEvent is an [Event] from a [History]. Its time is when a registrar saw it, by this machine's clock.
type PastEvent struct {
	Time     time.Time `json:"time"`
	Kind     EventKind `json:"event"`
	ID       uuid.UUID `json:"id,omitzero"`
	Item     Item      `json:"item,omitzero"`
	Previous Item      `json:"previous,omitzero"`
	Reason   Reason    `json:"reason,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	// Deliberate says that somebody meant a removal: the item was closed or deregistered, or its command succeeded.
	Deliberate bool `json:"deliberate,omitempty"`
	// Server is the host of a server that [Started] or [Stopped].
	Server string `json:"server,omitempty"`
}

// ReadHistory returns the arrivals, changes and departures of the items that match, and each
// start and stop of a server. An event that several registrars saw is there once. Peers keep
// no history, so with no registrar in reach the error is [ErrNoRegistrar].
func ReadHistory(ctx context.Context, c *Client, template Template, options HistoryOptions) (History, error) {
	return inquire(ctx, c, template, options, false, func(in *inquiry) error {
		if len(in.registrars) > 1 {
			in.dropDoubted(ctx)
			in.reports = history.Merge(in.reports)
		}
		return nil
	})
}

// FindGone returns the last departure of each item that matched when it went, and is not here now.
func FindGone(ctx context.Context, c *Client, template Template, options HistoryOptions) (History, error) {
	return inquire(ctx, c, template, options, true, func(in *inquiry) error {
		if in.reports = history.LastDepartures(in.reports); len(in.reports) == 0 {
			return nil
		}
		// One that came back may have other attributes now.
		present, err := c.Lookup(ctx, Type(template.query.Types...).WithID(template.query.ID))
		here := map[uuid.UUID]bool{}
		for _, item := range present {
			here[item.ID] = true
		}
		in.reports = slices.DeleteFunc(in.reports, func(r history.Report) bool { return here[r.ID] })
		return err
	})
}

// An inquiry is one question to every registrar, and what they have answered.
type inquiry struct {
	client     *Client
	request    history.Request
	registrars []discovery.Registrar
	// answered are those of registrars that gave their record, and unreached are servers that are listed and not among them.
	answered  []discovery.Registrar
	unreached []Item
	reports   []history.Report
	// completeFrom is the time before which the limit cut some answer short, or zero.
	completeFrom int64
	marks        []history.Entry
	// gaps say which servers' records are left out.
	gaps []string
}

// inquire asks every registrar, and has sift turn their reports into events.
func inquire(ctx context.Context, c *Client, template Template, options HistoryOptions, gone bool, sift func(*inquiry) error) (History, error) {
	q := &template.query
	in := &inquiry{client: c, request: history.Request{
		Query: *q, Since: unixNano(options.Since), Until: unixNano(options.Until), Limit: cmp.Or(options.Limit, defaultHistoryLimit),
		NoChanges: options.NoChanges, Gone: gone, HideOwn: !options.All && q.ID == uuid.Nil && len(q.Types)+len(q.Conditions)+len(q.Having) == 0,
	}}
	if err := cmp.Or(template.err, in.request.Validate()); err != nil {
		return History{}, err
	}
	if options.Since.After(in.now()) {
		return History{}, fault.Invalidf("the period begins in the future, at %s", options.Since.Format(time.RFC3339))
	}
	var err error
	if in.registrars, err = c.registrars(ctx, time.Now().Add(c.config.Timeout)); err != nil {
		return History{}, fmt.Errorf("only a server keeps a history: %w", err)
	}
	in.gather(ctx)
	// Sifting may leave few reports, or none: as of a server that has just met every item. Then more are needed.
	limit := in.request.Limit
	for wanted := limit + limit/8; ; wanted *= 4 {
		in.request.Limit = min(wanted, history.MaxLimit)
		if err := in.ask(ctx); err != nil {
			return History{}, err
		}
		if err := sift(in); err != nil {
			return History{}, err
		}
		if in.completeFrom != 0 {
			in.reports = slices.DeleteFunc(in.reports, func(r history.Report) bool { return r.Time < in.completeFrom })
		}
		if in.completeFrom == 0 || len(in.reports) >= limit || wanted >= history.MaxLimit {
			in.gaps = append(in.gaps, in.absences(ctx)...)
			return in.result(limit)
		}
	}
}

// ask replaces what the registrars have answered. It fails if none does.
func (in *inquiry) ask(ctx context.Context) error {
	in.reports, in.completeFrom, in.marks, in.answered, in.gaps = nil, 0, nil, nil, nil
	in.request.Now = in.now().UnixNano()
	var failures []error
	for source, o := range askAll(ctx, in.registrars, in.readAt, false) {
		if o.err != nil {
			failures, in.gaps = append(failures, o.err), append(in.gaps, o.err.Error())
			continue
		}
		in.answered = append(in.answered, in.registrars[source])
		for _, e := range o.value.Entries {
			in.reports = append(in.reports, history.Report{Entry: e, Source: source})
		}
		if in.marks = append(in.marks, o.value.Marks...); o.value.More && len(o.value.Entries) > 0 {
			first := o.value.Entries[0].Time
			in.completeFrom = max(cmp.Or(in.completeFrom, first), first)
		}
	}
	if len(failures) == len(in.registrars) {
		return errors.Join(failures...)
	}
	return nil
}

func (in *inquiry) now() time.Time { return network.From(in.client.ctx).WallClock() }

// unixNano is zero for the zero time, and otherwise positive and within range.
func unixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(int64(t.Sub(time.Unix(0, 0))), 1)
}

func (in *inquiry) readAt(ctx context.Context, registrar discovery.Registrar, _ func()) (whole history.Part, _ error) {
	for part, err := range remote.Stream[history.Part](ctx, routeTo(registrar), history.MethodRead, in.request) {
		switch {
		case errors.Is(err, remote.ErrNoMethod):
			return whole, fault.Errorf(remote.ErrNoMethod, "the server on %s is too old to keep a history: upgrade it", registrar.Host)
		case err != nil:
			return whole, fmt.Errorf("the server on %s did not give its history: %w", registrar.Host, err)
		}
		whole = history.Part{Entries: append(whole.Entries, part.Entries...), More: part.More, Marks: append(whole.Marks, part.Marks...)}
		if len(whole.Entries) > in.request.Limit {
			return whole, fault.Invalidf("the server on %s gave more of its history than was asked for", registrar.Host)
		}
	}
	return whole, nil
}

// dropDoubted removes the arrivals and expiries of items that another registrar held all the while.
func (in *inquiry) dropDoubted(ctx context.Context) {
	var moments []history.Moment
	for _, r := range in.reports {
		if r.InDoubt() {
			moments = append(moments, history.Moment{ID: r.ID, Time: r.Time})
		}
	}
	held := map[history.Moment]bool{}
	for batch := range slices.Chunk(moments, history.MaxMoments) {
		request := history.HeldRequest{Now: in.now().UnixNano(), Moments: batch}
		// The one that gave a report denies it too. One that does not answer denies everything.
		for _, o := range askAll(ctx, in.registrars, func(ctx context.Context, registrar discovery.Registrar, _ func()) ([]bool, error) {
			return remote.Call[[]bool](ctx, routeTo(registrar), history.MethodHeld, request, remote.Idempotent)
		}, false) {
			for i, yes := range o.value[:min(len(o.value), len(batch))] {
				held[batch[i]] = held[batch[i]] || yes
			}
		}
	}
	in.reports = slices.DeleteFunc(in.reports, func(r history.Report) bool { return r.InDoubt() && held[history.Moment{ID: r.ID, Time: r.Time}] })
}

func (in *inquiry) result(limit int) (History, error) {
	excess := max(len(in.reports)-limit, 0)
	h := History{
		Events: make([]PastEvent, 0, len(in.reports)-excess), More: in.completeFrom != 0 || excess > 0,
		Partial: len(in.gaps) > 0, Notes: []string{},
	}
	for _, gap := range in.gaps {
		h.Notes = append(h.Notes, catalog.CleanDetail("the record is partial: "+gap))
	}
	h.Notes = append(h.Notes, collect.Map(history.LatestMarks(in.marks), describeMark)...)
	for _, r := range in.reports[excess:] {
		event := PastEvent{Time: time.Unix(0, r.Time).UTC(), Kind: EventKind(r.Kind), ID: r.ID, Reason: Reason(r.Reason), Detail: catalog.CleanDetail(r.Detail)}
		event.Deliberate = catalog.IsDeliberate(catalog.Reason(event.Reason), event.Detail)
		if r.Record == "" {
			event.Server = in.registrars[r.Source].Host
		}
		if err := cmp.Or(in.decode(r.Record, &event.Item), in.decode(r.Before, &event.Previous)); err != nil {
			return History{}, err
		}
		h.Events = append(h.Events, event)
	}
	return h, nil
}

func (in *inquiry) decode(encoded codec.Raw, item *Item) error {
	if encoded == "" {
		return nil
	}
	record, err := catalog.Decode(encoded)
	record.Endpoints = in.client.rank(record.Endpoints)
	*item = Item(record.Item)
	return err
}

func describeMark(mark history.Entry) string {
	what := "arrivals and departures"
	if mark.Kind == history.DroppedChanges {
		what = "changes"
	}
	return catalog.CleanDetail(fmt.Sprintf("the history was full, so some %s of %s were dropped, up to %s",
		what, cmp.Or(mark.Type, "various types"), time.Unix(0, mark.Time).Format(time.DateTime+" MST")))
}
