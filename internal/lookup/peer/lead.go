package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

const (
	firstRedial = 100 * time.Millisecond
	lastRedial  = 5 * time.Second
	// movedPingTimeout is how long a connection gets to show that it outlived an address.
	movedPingTimeout = time.Second
)

var errStranger = errors.New("not the peer that was announced")

// A lead is one announced peer, and the goroutine that visits it.
type lead struct {
	instance atomic.Pointer[dnssd.Instance]
	moved    wake.Signal
	stop     context.CancelFunc
	// These are the searcher's.
	tried, connected bool
	// accounted is set once the peer has answered, or has turned out not to be for this node.
	accounted bool
}

// news is what a lead tells its searcher: that the peer has answered, or that a visit is over.
type news struct {
	lead      *lead
	connected bool
	err       error
}

type visitFunc = func(ctx context.Context, p Peer, answered func()) error

func (r *searcher) follow(ctx context.Context, run string, in dnssd.Instance, visit visitFunc) *lead {
	l := &lead{moved: wake.NewSignal()}
	l.instance.Store(&in)
	ctx, l.stop = context.WithCancel(ctx)
	tell := func(n news) { _ = wake.Send(ctx, r.news, n) } // nobody listens once ctx has ended
	r.visits.Go(func() {
		defer l.stop()
		for attempt := range backoff.Attempts(ctx, firstRedial, lastRedial) {
			p, err := r.connect(ctx, run, *l.instance.Load())
			if err == nil {
				err = l.visit(ctx, p, visit, sync.OnceFunc(func() { tell(news{lead: l, connected: true}) }))
			}
			if ctx.Err() != nil {
				return
			}
			if tell(news{lead: l, err: err}); err == nil {
				return
			}
			attempt.Wake = l.moved
		}
	})
	return l
}

func (l *lead) move(to dnssd.Instance) {
	if from := l.instance.Load(); from.Port != to.Port || !slices.Equal(from.Addrs, to.Addrs) {
		l.instance.Store(&to)
		l.moved.Notify()
	}
}

// connect dials a peer, and checks that it is what it announced.
func (r *searcher) connect(ctx context.Context, run string, in dnssd.Instance) (p Peer, err error) {
	addrs := r.began.Route(in)
	if len(addrs) == 0 {
		return p, errors.New("it has no address that the chosen interfaces reach (--iface)")
	}
	if p.Conn, err = r.Network.pool.Connect(ctx, addrs...); err != nil {
		return p, err
	}
	if p.Description, err = remote.Call[Description](ctx, p.Conn.Service(catalog.Service), methodDescribe, nil); err != nil {
		return p, err
	}
	if p.Run != run || !shareGroup(r.began.Groups, p.Groups) {
		return p, fmt.Errorf("%s is %w", p.Conn.RemoteAddr(), errStranger)
	}
	name, server := p.Conn.Identity()
	p.caller = r.Network.credentials.Judge(secure.Identity{Name: name, Server: server})
	return p, nil
}

// visit ends a visit early, with an error, if the ACL changes, or if the peer has moved and left the connection behind.
func (l *lead) visit(ctx context.Context, p Peer, visit visitFunc, answered func()) error {
	_, rulesChanged := p.caller.Rules(secure.Register)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-rulesChanged:
				cancel()
			case <-l.moved:
				soon, stop := context.WithTimeout(ctx, movedPingTimeout)
				if p.Conn.Ping(soon) != nil && ctx.Err() == nil {
					p.Conn.Close()
				}
				stop()
			case <-ctx.Done():
			}
		}
	})
	return visit(ctx, p, answered)
}
