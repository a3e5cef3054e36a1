// Package client attaches a program to a bus daemon, and moves parcels both
// ways across lost connections. It serves the public client and routers.
package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// failoverDelay is how long a link waits for its daemon while another is in reach. Only
// its own can resume subscriptions exactly.
const failoverDelay = 3 * time.Second

// A Link keeps to the daemon of one server, for as long as that is in reach.
type Link struct {
	finder *discovery.Finder

	mu         sync.Mutex
	route      remote.Route
	server     uuid.UUID // the one in use; zero while there is none
	faulty     uuid.UUID // the last server that answered, but whose daemon did not
	failoverAt time.Time // when to give up on server; zero unless only others are in reach
}

// NewLink returns a link to a server that finder finds.
func NewLink(finder *discovery.Finder) *Link { return &Link{finder: finder} }

// Do runs attempt until it succeeds or fails for good. It waits for a daemon
// for as long as ctx allows.
func (l *Link) Do(ctx context.Context, attempt func(remote.Route) error) error {
	for range backoff.Attempts(ctx, 10*time.Millisecond, time.Second) {
		route, err := l.connect(ctx)
		if err != nil {
			return err
		}
		err = attempt(route)
		if err == nil || isFinal(err) || ctx.Err() != nil {
			return err
		}
		l.failed(route)
	}
	return l.Explain(ctx.Err())
}

// Call calls a method of the link's daemon, again if need be.
func Call[R any](ctx context.Context, l *Link, method string, arg any) (result R, err error) {
	err = l.Do(ctx, func(route remote.Route) (err error) {
		result, err = remote.Call[R](ctx, route, method, arg)
		return err
	})
	return result, err
}

// Tell calls a method that only tidies up, if there is a connection, even after
// ctx has ended. The daemon does the same by itself once a client is gone.
func (l *Link) Tell(ctx context.Context, method string, arg any) {
	if route := l.current(); route.Conn != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = remote.Call[struct{}](ctx, route, method, arg)
	}
}

func (l *Link) current() remote.Route {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.route
}

func isFinal(err error) bool {
	return fault.IsAny(err, remote.ErrInvalid, remote.ErrLimit, remote.ErrDenied, wire.ErrAborted, wire.ErrInDoubt)
}

// Explain adds to the error of a wait why no daemon is in reach, if none is.
func (l *Link) Explain(err error) error {
	if registrars, _ := l.finder.Current(); len(registrars) == 0 {
		ended, cancel := context.WithTimeout(context.Background(), 0)
		defer cancel()
		if _, why := l.finder.Await(ended); why != nil {
			return fmt.Errorf("%w: %w", err, why)
		}
	}
	return err
}

func (l *Link) connect(ctx context.Context) (remote.Route, error) {
	if route := l.current(); route.Conn != nil && isOpen(route.Conn) {
		return route, nil
	}
	for {
		if _, err := l.finder.Await(ctx); err != nil {
			return remote.Route{}, fault.Errorf(cmp.Or(ctx.Err(), remote.ErrClosed), "%w", err)
		}
		registrars, changed := l.finder.Current()
		route, wait := l.choose(registrars, network.From(ctx).Hostname())
		if route.Conn != nil {
			return route, nil
		}
		if wake.Within(ctx, wait, changed); ctx.Err() != nil {
			return remote.Route{}, ctx.Err()
		}
	}
}

// choose returns the route to use, or how long to wait before asking again.
func (l *Link) choose(registrars []discovery.Registrar, host string) (remote.Route, time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rank := func(r discovery.Registrar) int {
		switch {
		case r.ID == l.server:
			return 0
		case r.ID == l.faulty:
			return 3
		case r.Host == host:
			return 1
		}
		return 2
	}
	registrars = slices.DeleteFunc(slices.Clone(registrars), func(r discovery.Registrar) bool { return !isOpen(r.Conn) })
	if len(registrars) == 0 {
		l.failoverAt = time.Time{}
		return remote.Route{}, failoverDelay
	}
	best := slices.MinFunc(registrars, func(a, b discovery.Registrar) int { return rank(a) - rank(b) })
	if l.server != uuid.Nil && best.ID != l.server {
		if l.failoverAt.IsZero() {
			l.failoverAt = time.Now().Add(failoverDelay)
			l.finder.Recheck()
		}
		if wait := time.Until(l.failoverAt); wait > 0 {
			return remote.Route{}, wait
		}
	}
	l.server, l.failoverAt = best.ID, time.Time{}
	l.route = best.Conn.Service(wire.ItemID(best.ID).String())
	return l.route, 0
}

// failed gives up on a server that is connected but has no working daemon.
func (l *Link) failed(route remote.Route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if route == l.route && isOpen(route.Conn) {
		l.faulty, l.server, l.route = l.server, uuid.Nil, remote.Route{}
	}
}

func isOpen(conn *remote.Conn) bool { return !wake.IsClosed(conn.Done()) }
