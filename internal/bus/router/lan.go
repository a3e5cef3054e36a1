package router

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/bus/client"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// A lan is a router's attachment to one LAN's daemon.
type lan struct {
	router  uint64
	filters []string // what may leave it
	logger  *slog.Logger
	link    *client.Link
	outbox  *client.Outbox
	// One subscription takes everything, so that each source's messages stay in order.
	feed *client.Feed

	mu       sync.Mutex // held across an update, so that a later one cannot be overtaken
	interest []wire.Interest
	inboxes  inboxes
}

func newLAN(ctx context.Context, finder *discovery.Finder, router uint64, filters []string, logger *slog.Logger) *lan {
	l := &lan{router: router, filters: filters, logger: logger, link: client.NewLink(finder)}
	l.feed = client.NewFeed(l.link, wire.Subscribe{Router: router})
	l.outbox = client.NewOutbox(ctx, l.link, uuid.New(), func(_ string, err error) {
		logger.Warn("a daemon refused a routed message", "err", err)
	})
	return l
}

// run publishes the outbox, and passes what leaves the LAN to forward with its path extended.
func (l *lan) run(ctx context.Context, forward func(wire.Parcel) error) error {
	var publishing sync.WaitGroup
	defer publishing.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	publishing.Go(func() { l.outbox.Run(ctx) })
	stop(l.feed.Run(ctx, func(delivery wire.Delivery) {
		parcels := delivery.Parcels
		if delivery.Loss != (wire.Loss{}) {
			l.logger.Warn("the router may have lost messages", "count", delivery.Loss.Count, "or_more", delivery.Loss.Unknown)
			parcels = slices.Insert(parcels, 0, wire.Parcel{Notice: &wire.Notice{Loss: delivery.Loss, Patterns: l.filters}})
		}
		for _, p := range parcels {
			p.Via, p.Picks = append(p.Via, delivery.Daemon, l.router), nil
			if p.Notice != nil {
				p.Notice.Patterns = patternsOf(narrow(interestsIn(p.Notice.Patterns), l.filters, l.router))
			}
			if err := forward(p); err != nil {
				stop(err)
				return
			}
		}
	}))
	return context.Cause(ctx)
}

// patternsOf returns the distinct patterns of interests, sorted.
func patternsOf(interests []wire.Interest) []string {
	patterns := collect.Map(interests, func(w wire.Interest) string { return w.Pattern })
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// watchInterests calls changed with all that the LAN subscribes to, whenever that changes.
func (l *lan) watchInterests(ctx context.Context, changed func([]wire.Interest) error) error {
	return l.link.Do(ctx, func(route remote.Route) error {
		var interests []wire.Interest
		attached := false
		for part, err := range remote.Stream[wire.InterestSet](ctx, route, wire.MethodInterests, l.router) {
			if err != nil {
				return err
			}
			if interests = append(interests, part.Interests...); part.More {
				continue
			}
			if err := changed(interests); err != nil {
				return err
			}
			if interests = nil; !attached {
				attached = true
				l.logger.Info("routing", "daemon", route.Conn.RemoteAddr())
			}
		}
		return remote.ErrUnreachable
	})
}

// setInterests replaces the patterns that the router takes from the LAN.
func (l *lan) setInterests(ctx context.Context, interest []wire.Interest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interest = interest
	return l.update(ctx)
}

// expectReplies makes sure that the router takes what the LAN sends to reply, if that is an inbox.
func (l *lan) expectReplies(ctx context.Context, reply string) error {
	return l.inboxes.expect(reply, &l.mu, func() error { return l.update(ctx) })
}

func (l *lan) update(ctx context.Context) error {
	interests := slices.Clone(l.interest)
	for pattern := range l.inboxes.used {
		interests = append(interests, wire.Interest{Pattern: pattern})
	}
	return l.feed.Update(ctx, interests)
}
