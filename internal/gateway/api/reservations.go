package api

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
)

// freePoll is how often a request that waits for a free device looks again.
const freePoll = 500 * time.Millisecond

// deviceTemplates reads the devices that a request asks for, from its parameters and then its body.
func (r *Request) deviceTemplates() (templates []lookup.Template) {
	if r.Params.Has("type") || r.Params.Has("where") || r.Params.Has("id") {
		templates = append(templates, r.serviceTemplate())
	}
	var queries []shape.Query
	if len(r.Body) > 0 {
		r.decode(&queries)
	}
	for _, query := range queries {
		if query.Type == "" && len(query.Where) == 0 {
			r.fail(fault.Invalidf("body: give a type or a condition for each device"))
		}
		templates = append(templates, query.Items())
	}
	if len(templates) == 0 {
		r.fail(fault.Invalidf(`say what to reserve with type=, where= or id=, or in a body such as [{"type":"scope","where":["bw>=500"]},{"type":"psu"}]`))
	}
	count := r.count("count", 1, 1, wire.MaxWants)
	if r.err != nil || len(templates) > wire.MaxWants {
		return templates
	}
	return slices.Concat(collect.Map(templates, func(t lookup.Template) []lookup.Template { return slices.Repeat([]lookup.Template{t}, count) })...)
}

// bookingTerm reads the parameter for.
func (r *Request) bookingTerm() time.Duration {
	if r.Params.Get("for") == "forever" {
		return leasing.Forever
	}
	term := r.duration("for", 0)
	if term > 0 && term < wire.MinTerm {
		r.fail(fault.Invalidf("for=%v is too short: the least is %v", term, wire.MinTerm))
	}
	return term
}

// enclosing returns the tokens of the reservations that the caller works under. Only
// an agent is part of its caller's job.
func (r *Request) enclosing() (tokens []uint64) {
	if r.session != nil {
		tokens = client.Enclosing(r.Context)
	}
	for _, text := range r.Params["within"] {
		tokens = append(tokens, r.token("within", text))
	}
	return tokens
}

func reserveDevices(r *Request) (any, error) {
	wait, booking := r.waitTime("wait"), r.bookingTerm()
	request := reserve.Request{Devices: r.deviceTemplates(), As: r.Params.Get("as"), Lease: r.duration("lease", leasing.DefaultTerm), OnWait: r.onWait()}
	r.Context = client.Within(r.Context, r.enclosing())
	acquire := tryOrWait(wait, reserve.TryAcquire, reserve.Acquire)
	if booking > 0 {
		return answer(r, wait, func(ctx context.Context) (any, error) {
			defer r.mentionMissingStore(ctx)()
			reservation, err := acquire(r.onBehalf(ctx), r.node, request)
			if err != nil {
				return nil, err
			}
			ctx, cancel := r.within(0)
			defer cancel()
			_, err = reservation.Book(ctx, booking)
			return r.showReservation(reservation, shape.LeaseOf(leasing.Lease{ID: reservation.Detach(), Term: booking})), err
		})
	}
	return r.acquire(wait, func(ctx context.Context) (grant, error) {
		reservation, err := acquire(ctx, r.node, request)
		if err != nil {
			return grant{}, err
		}
		// A program that is told of a loss cannot release any more, so the lease runs out unless it revokes it.
		whyLost := func() error { reservation.Detach(); return reservation.Err() }
		return grant{
			hold: hold{done: reservation.Done(), err: whyLost, release: reservation.Release}, term: request.Lease,
			detach: func() string { return uuid.UUID(reservation.Detach()).String() },
			show:   func(lease shape.Lease) any { return r.showReservation(reservation, lease) },
		}, nil
	})
}

func (r *Request) showReservation(reservation *reserve.Reservation, lease shape.Lease) shape.Reservation {
	return shape.Reservation{Items: collect.Map(reservation.Items, r.forCaller), Token: reservation.Token(), Lease: lease}
}

func extendBooking(r *Request) (any, error) {
	r.required("for")
	lock, term := r.Params.Get("lock"), r.bookingTerm()
	return answer(r, 0, func(ctx context.Context) (space.LockInfo, error) {
		rows, err := reserve.Extend(ctx, r.node, lock, term)
		if i := slices.IndexFunc(rows, func(row space.LockInfo) bool { return row.Lock == lock }); i >= 0 {
			return rows[i], nil
		}
		return space.LockInfo{}, err
	})
}

// lookUpFree is [lookup.Client.LookupN] for the items that nobody has reserved.
func (r *Request) lookUpFree(ctx context.Context, template lookup.Template, limit int) (items []lookup.Item, total int, err error) {
	if items, _, err = r.node.LookupN(ctx, template, math.MaxInt32); err == nil {
		items, err = reserve.Free(ctx, r.node, items)
	}
	return items[:min(len(items), limit)], len(items), err
}

// awaitFree waits until so many matches are free, or there is no hope of learning that.
func (r *Request) awaitFree(ctx context.Context, template lookup.Template, least int) {
	for {
		_, free, err := r.lookUpFree(ctx, template, 0)
		if free >= least || err != nil && !errors.Is(err, space.ErrNoStore) || wake.After(ctx, freePoll) != nil {
			return
		}
	}
}
