package api

import (
	"bytes"
	"context"
	"iter"
	"math"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

const (
	defaultListed = 100
	maxListed     = 10_000
	// listingBudget is the size past which a listing takes no further tuple.
	listingBudget = 16 << 20
)

// space returns the space that the request names, within its transaction if it names one.
func (r *Request) space() *space.Space {
	s := r.store.Space(r.Params.Get("space"))
	if r.Params.Has("transaction") {
		return s.In(r.transaction())
	}
	return s
}

func (r *Request) tupleTemplate() tuple.Template {
	template := shape.Query{Type: r.Params.Get("type"), Where: r.Params["where"]}.Tuples()
	r.fail(template.Err())
	return template
}

// tuples reads a body that is one tuple, or an array of them.
func (r *Request) tuples() []tuple.Tuple {
	tuples := make([]tuple.Tuple, 1)
	if bytes.HasPrefix(r.Body, []byte("[")) {
		r.decode(&tuples)
	} else {
		r.decode(&tuples[0])
	}
	return tuples
}

func listSpaces(r *Request) (any, error) { return answer(r, 0, r.store.Spaces) }

func deleteSpace(r *Request) (any, error) { return r.perform(r.space().Delete) }

func listTuples(r *Request) (any, error) {
	template := r.tupleTemplate()
	return listing(r, func(ctx context.Context) iter.Seq2[tuple.Tuple, error] { return r.space().Contents(ctx, template) }, tuple.Tuple.Size)
}

// listing answers with the first elements, up to the request's limit and the budget.
func listing[T any](r *Request, elements func(context.Context) iter.Seq2[T, error], sizeOf func(T) int) (any, error) {
	limit := r.count("limit", defaultListed, 1, maxListed)
	return answer(r, 0, func(ctx context.Context) ([]T, error) {
		listed, size := []T{}, 0
		for element, err := range elements(ctx) {
			if err != nil {
				return nil, err
			}
			listed, size = append(listed, element), size+sizeOf(element)
			if err := r.Charge(size); err != nil {
				return nil, err
			}
			if len(listed) == limit || size > listingBudget {
				break
			}
		}
		return listed, nil
	})
}

// scanTuples is listTuples with no limit, at the pace of its reader.
func scanTuples(r *Request) (any, error) {
	in, template := r.space(), r.tupleTemplate()
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		return eventsOf(in.Contents(ctx, template), nil, func(t tuple.Tuple) Event { return Event{"result", t} }), nil
	})
}

func countTuples(r *Request) (any, error) {
	template := r.tupleTemplate()
	return answer(r, 0, func(ctx context.Context) (shape.Count, error) {
		n, err := r.space().Count(ctx, template)
		return shape.Count{Count: n}, err
	})
}

func writeTuples(r *Request) (any, error) {
	into, tuples, term := space.After(r.space(), r.delay("delay")), r.tuples(), r.term(leasing.Forever)
	if !r.Params.Has("lease") {
		return r.perform(func(ctx context.Context) error { return into.Write(ctx, tuples...) })
	}
	return answer(r, 0, func(ctx context.Context) ([]shape.Lease, error) {
		leases, err := into.WriteLeased(ctx, term, tuples...)
		return collect.Map(leases, shape.LeaseOf), err
	})
}

func readTuple(r *Request) (any, error) {
	return retrieve(r, r.space().TryRead, r.space().Read)
}

func takeTuple(r *Request) (any, error) {
	return retrieve(r, r.space().TryTake, r.space().Take)
}

func retrieve(r *Request, try, block func(context.Context, tuple.Template) (tuple.Tuple, error)) (any, error) {
	template, wait := r.tupleTemplate(), r.waitTime("wait")
	return answer(r, wait, func(ctx context.Context) (tuple.Tuple, error) {
		defer r.mentionMissingStore(ctx)()
		return tryOrWait(wait, try, block)(ctx, template)
	})
}

func claimTuple(r *Request) (any, error) {
	in, template, wait, term := r.space(), r.tupleTemplate(), r.waitTime("wait"), r.duration("lease", leasing.DefaultTerm)
	attempts := r.count("attempts", space.DefaultAttempts, 0, math.MaxInt32)
	claim := tryOrWait(wait, in.TryClaim, in.Claim)
	if r.flag("existing") {
		claim = in.ClaimIfExists
	}
	return r.acquire(wait, func(ctx context.Context) (grant, error) {
		c, err := claim(ctx, template, space.Lease(term), space.Attempts(attempts), space.As(r.worker()))
		if err != nil {
			return grant{}, err
		}
		abandon := func(ctx context.Context) error {
			_, err := c.FailWith(ctx, errProgramEnded, space.Backoff(0))
			return err
		}
		return grant{
			hold: hold{value: c, done: c.Done(), err: c.Err, release: c.Release, abandon: abandon}, term: term, token: c.Token(),
			detach: func() string { c.Detach(); return c.Token() },
			show:   func(lease shape.Lease) any { return shape.Claim{Tuple: c.Value, Attempt: c.Attempt, Lease: lease} },
		}, nil
	})
}

func (r *Request) resumeClaim() *space.Claim[tuple.Tuple] {
	claim, err := heldOr(r, r.Params.Get("id"), r.space().ResumeClaim)
	r.fail(err)
	return claim
}

func ackClaim(r *Request) (any, error) {
	var results []any
	if len(r.Body) > 0 {
		results = shape.Values(r.tuples())
	}
	claim := r.resumeClaim()
	return r.settle(func(ctx context.Context) error { return claim.Ack(ctx, results...) })
}

func watchSpace(r *Request) (any, error) {
	template := r.tupleTemplate()
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		opening, cancel := r.within(0)
		defer cancel()
		subscription, err := r.space().Notify(opening, template)
		if err != nil {
			return nil, err
		}
		return eventsOf(subscription.Events(ctx), subscription, func(e space.Event[tuple.Tuple]) Event { return Event{"written", e.Value} }), nil
	})
}
