package api

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// errProgramEnded is the cause of a failure whose worker left its session without a word.
var errProgramEnded = errors.New("the worker's program ended while it held the claim")

// delay reads a parameter such as 30s, which may be zero or absent.
func (r *Request) delay(name string) time.Duration {
	d, ok := duration.Parse(r.Params.Get(name))
	if r.Params.Has(name) && (!ok || d < 0) {
		r.fail(fault.Invalidf("%s=%q is not a duration such as 0s, 30s, 5m or 2d", name, r.Params.Get(name)))
	}
	return d
}

// worker is the name that the caller gives itself, or else its address. It is empty for a caller on this machine.
func (r *Request) worker() string {
	if name := r.Params.Get("as"); name != "" || !r.host().IsValid() {
		return name
	}
	return r.host().String()
}

// failClaim backs off by default only if it is given a cause, as [space.Claim.FailWith] does.
func failClaim(r *Request) (any, error) {
	var body struct {
		Error string `json:"error"`
	}
	if len(r.Body) > 0 {
		r.decode(&body)
	}
	var options []space.Option
	if r.Params.Has("backoff") || len(r.Body) == 0 {
		options = append(options, space.Backoff(r.delay("backoff")))
	}
	claim := r.resumeClaim()
	return r.settle(func(ctx context.Context) error {
		_, err := claim.FailWith(ctx, errors.New(body.Error), options...)
		return err
	})
}

// keepMisfit stores a tuple that a program took and could not use among the failures of its space.
func keepMisfit(r *Request) (any, error) {
	store := (*client.Rows)(r.store).First()
	op := wire.Op{
		Kind: wire.Write, Space: r.Params.Get("space") + wire.FailedSuffix, Tuples: r.tuples(),
		Label: wire.Clip(r.worker(), wire.MaxName), Causes: []string{wire.Clip(r.Params.Get("error"), wire.MaxCause)},
	}
	var enlistment *client.Enlistment
	if r.Params.Has("transaction") {
		enlistment = client.EnlistmentOf(r.transaction())
	}
	return r.perform(func(ctx context.Context) (err error) {
		if enlistment != nil {
			op.Txn, err = enlistment.Ref.ID, enlistment.Enlist(ctx, store)
		}
		if err == nil {
			_, err = store.Do(ctx, op)
		}
		return err
	})
}

func listClaims(r *Request) (any, error)   { return r.listEntries(space.Claims) }
func listDelayed(r *Request) (any, error)  { return r.listEntries(space.Delayed) }
func listFailures(r *Request) (any, error) { return r.listEntries(space.Failures) }

func (r *Request) listEntries(list func(context.Context, *space.Space, ...tuple.Template) iter.Seq2[space.Entry, error]) (any, error) {
	template := r.tupleTemplate()
	return listing(r, func(ctx context.Context) iter.Seq2[space.Entry, error] { return list(ctx, r.space(), template) },
		func(e space.Entry) int { return e.Tuple.Size() + len(e.Failure.Error) })
}

func retryFailures(r *Request) (any, error) {
	template := r.tupleTemplate()
	return answer(r, time.Minute, func(ctx context.Context) (shape.Count, error) {
		moved, err := space.Retry(ctx, r.space(), template)
		return shape.Count{Count: moved}, err
	})
}
