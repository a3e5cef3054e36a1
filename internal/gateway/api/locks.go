package api

import (
	"context"
	"iter"
	"strconv"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/space"
)

func acquireLock(r *Request) (any, error) {
	wait, term := r.waitTime("wait"), r.duration("lease", leasing.DefaultTerm)
	options := []space.Option{space.Lease(term), space.As(r.Params.Get("as")), space.OnWait(r.onWait())}
	return r.acquire(wait, func(ctx context.Context) (grant, error) {
		lock, err := tryOrWait(wait, r.store.TryLock, r.store.Lock)(ctx, r.Params.Get("lock"), options...)
		if err != nil {
			return grant{}, err
		}
		return grant{
			hold: hold{done: lock.Done(), err: lock.Err, release: lock.Unlock}, term: term,
			detach: func() string { return uuid.UUID(lock.Detach()).String() },
			show:   func(lease shape.Lease) any { return shape.Lock{Token: lock.Token(), Lease: lease} },
		}, nil
	})
}

func watchLock(r *Request) (any, error) {
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		return eventsOf(r.store.Holders(ctx, r.Params.Get("lock")), nil, func(h space.Holder) Event { return Event{"holder", h} }), nil
	})
}

func lockHolder(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) (space.Holder, error) {
		return r.store.Holder(ctx, r.Params.Get("lock"))
	})
}

func listLocks(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) ([]space.LockInfo, error) { return r.store.Locks(ctx, r.Params.Get("prefix")) })
}

func revokeLock(r *Request) (any, error) {
	revocation := space.Revocation{Lock: r.Params.Get("lock"), Now: r.flag("now")}
	if r.Params.Has("token") {
		revocation.Token = r.token("token", r.Params.Get("token"))
	}
	return answer(r, 0, func(ctx context.Context) (space.LockInfo, error) { return r.store.Revoke(r.onBehalf(ctx), revocation) })
}

// token reads a value of the parameter name.
func (r *Request) token(name, text string) uint64 {
	token, err := strconv.ParseUint(text, 10, 64)
	if err != nil || token == 0 {
		r.fail(fault.Invalidf("%s=%q is not a fencing token, which is a whole number above 0", name, text))
	}
	return token
}

// onWait returns what tells a waiter its place, or nil if it has not asked for that.
func (r *Request) onWait() func(space.Place) {
	if !r.flag("places") {
		return nil
	}
	return func(place space.Place) { r.Progress(Event{"waiting", place}) }
}

// onBehalf has locks show the caller's machine, and not the gateway's.
func (r *Request) onBehalf(ctx context.Context) context.Context {
	if host := r.host(); host.IsValid() {
		return client.OnBehalfOf(ctx, host.String())
	}
	return ctx
}
