package httpapi

import (
	"bytes"
	"context"
	"iter"
	"math"
	"strconv"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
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

func (g *Gateway) space(x *exchange) *space.Space { return g.store.Space(x.r.PathValue("space")) }

func (x *exchange) tupleTemplate() tuple.Template {
	template := shape.Query{Type: x.query.Get("type"), Where: x.query["where"]}.Tuples()
	x.fail(template.Err())
	return template
}

// tuples reads a body that is one tuple, or an array of them.
func (x *exchange) tuples() []tuple.Tuple {
	tuples := make([]tuple.Tuple, 1)
	if bytes.HasPrefix(x.body, []byte("[")) {
		x.decode(&tuples)
	} else {
		x.decode(&tuples[0])
	}
	return tuples
}

func (g *Gateway) listSpaces(x *exchange) error { return answer(x, 0, g.store.Spaces) }

func (g *Gateway) deleteSpace(x *exchange) error { return x.perform(g.space(x).Delete) }

func (g *Gateway) listTuples(x *exchange) error {
	template, limit := x.tupleTemplate(), x.count("limit", defaultListed, 1, maxListed)
	return answer(x, 0, func(ctx context.Context) ([]tuple.Tuple, error) {
		listed, size := []tuple.Tuple{}, 0
		for t, err := range g.space(x).Contents(ctx, template) {
			if err != nil {
				return nil, err
			}
			listed, size = append(listed, t), size+t.Size()
			if err := x.account.growTo(size); err != nil {
				return nil, err
			}
			if len(listed) == limit || size > listingBudget {
				break
			}
		}
		return listed, nil
	})
}

func (g *Gateway) countTuples(x *exchange) error {
	template := x.tupleTemplate()
	return answer(x, 0, func(ctx context.Context) (shape.Count, error) {
		n, err := g.space(x).Count(ctx, template)
		return shape.Count{Count: n}, err
	})
}

func (g *Gateway) writeTuples(x *exchange) error {
	tuples, term := x.tuples(), x.term(leasing.Forever)
	if !x.query.Has("lease") {
		return x.perform(func(ctx context.Context) error { return g.space(x).Write(ctx, tuples...) })
	}
	return answer(x, 0, func(ctx context.Context) ([]shape.Lease, error) {
		leases, err := g.space(x).WriteLeased(ctx, term, tuples...)
		return collect.Map(leases, shape.LeaseOf), err
	})
}

func (g *Gateway) readTuple(x *exchange) error {
	return retrieve(x, g.space(x).TryRead, g.space(x).Read)
}

func (g *Gateway) takeTuple(x *exchange) error {
	return retrieve(x, g.space(x).TryTake, g.space(x).Take)
}

func retrieve(x *exchange, try, block func(context.Context, tuple.Template) (tuple.Tuple, error)) error {
	template, wait := x.tupleTemplate(), x.waitTime("wait")
	return answer(x, wait, func(ctx context.Context) (tuple.Tuple, error) {
		return tryOrWait(wait, try, block)(ctx, template)
	})
}

func (g *Gateway) claimTuple(x *exchange) error {
	template, wait, term := x.tupleTemplate(), x.waitTime("wait"), x.duration("lease", leasing.DefaultTerm)
	attempts := x.count("attempts", space.DefaultAttempts, 0, math.MaxInt32)
	claim := tryOrWait(wait, g.space(x).TryClaim, g.space(x).Claim)
	return answer(x, wait, func(ctx context.Context) (shape.Claim, error) {
		c, err := claim(ctx, template, space.Lease(term), space.Attempts(attempts))
		if err != nil {
			return shape.Claim{}, err
		}
		c.Detach()
		lease, err := g.handOverToken(x, c.Token(), term, wait)
		return shape.Claim{Tuple: c.Value, Attempt: c.Attempt, Lease: lease}, err
	})
}

func (g *Gateway) resumeClaim(x *exchange) *space.Claim[tuple.Tuple] {
	claim, err := g.space(x).ResumeClaim(x.r.PathValue("lease"))
	x.fail(err)
	return claim
}

func (g *Gateway) ackClaim(x *exchange) error {
	var results []any
	if len(x.body) > 0 {
		results = shape.Values(x.tuples())
	}
	claim := g.resumeClaim(x)
	return x.perform(func(ctx context.Context) error { return claim.Ack(ctx, results...) })
}

func (g *Gateway) failClaim(x *exchange) error {
	claim := g.resumeClaim(x)
	return x.perform(func(ctx context.Context) error { return claim.Fail(ctx) })
}

func (g *Gateway) watchSpace(x *exchange) error {
	template := x.tupleTemplate()
	return g.serveEvents(x, func(ctx context.Context) (iter.Seq2[event, error], error) {
		opening, cancel := x.within(0)
		defer cancel()
		subscription, err := g.space(x).Notify(opening, template)
		if err != nil {
			return nil, err
		}
		return eventsOf(subscription.Events(ctx), subscription, func(e space.Event[tuple.Tuple]) event { return event{"written", e.Value} }), nil
	})
}

func (g *Gateway) registerOf(x *exchange) *space.Register[tuple.Value] {
	return space.NewRegister[tuple.Value](g.space(x), x.r.PathValue("register"))
}

func (g *Gateway) getRegister(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (shape.Register, error) {
		value, version, err := g.registerOf(x).Get(ctx)
		return shape.Register{Value: value, Version: version}, err
	})
}

func (g *Gateway) putRegister(x *exchange) error {
	var value tuple.Value
	x.decode(&value)
	if !x.query.Has("version") {
		return x.perform(func(ctx context.Context) error { return g.registerOf(x).Set(ctx, value) })
	}
	version, err := strconv.ParseUint(x.query.Get("version"), 10, 63)
	if err != nil {
		x.fail(fault.Invalidf("version=%q is not a whole number", x.query.Get("version")))
	}
	return x.perform(func(ctx context.Context) error {
		stored, err := g.registerOf(x).CompareAndSet(ctx, version, value)
		if err == nil && !stored {
			return fault.Errorf(shape.ErrChanged, "the register does not have version %d", version)
		}
		return err
	})
}

func (g *Gateway) clearRegister(x *exchange) error { return x.perform(g.registerOf(x).Clear) }
