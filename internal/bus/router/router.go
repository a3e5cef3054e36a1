// Package router joins the bus of one LAN to that of another, or to NATS.
//
// A router is a client at each end. It subscribes at one end to what the other
// end wants, and republishes what it gets under the original source and number.
// Messages and interests both carry their path, by which daemons stop loops.
package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

// Config says what a router passes.
type Config struct {
	// Local finds this LAN's servers.
	Local *discovery.Finder
	// Export selects the subjects that may leave this LAN, and Import those that
	// may enter. If both are empty, all may. Replies to inboxes always pass.
	Import, Export []string
	Logger         *slog.Logger
}

// Check says why the filters cannot be used.
func (c *Config) Check() error {
	for _, pattern := range slices.Concat(c.Import, c.Export) {
		if err := subject.CheckPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) filters() (imports, exports []string) {
	if len(c.Import)+len(c.Export) == 0 {
		return []string{">"}, []string{">"}
	}
	return c.Import, c.Export
}

// newID returns a name for a router, which is above natsHop.
func newID() uint64 { return rand.Uint64()>>1 | 2 }

// ToDjinn routes between the local LAN and the one whose servers far finds. It
// waits out the absence of either, and runs until ctx ends or a daemon refuses it.
func ToDjinn(ctx context.Context, config Config, far *discovery.Finder) error {
	if err := config.Check(); err != nil {
		return err
	}
	imports, exports := config.filters()
	id := newID()
	tasks, ctx := errgroup.WithContext(ctx)
	here := newLAN(ctx, config.Local, id, exports, config.Logger)
	there := newLAN(ctx, far, id, imports, config.Logger.With("side", "far"))
	tasks.Go(func() error { return awaitAdmission(ctx, far, config.Logger) })
	for from, to := range map[*lan]*lan{here: there, there: here} {
		tasks.Go(func() error {
			return to.watchInterests(ctx, func(interests []wire.Interest) error {
				return from.setInterests(ctx, narrow(interests, from.filters, id))
			})
		})
		tasks.Go(func() error {
			return from.run(ctx, func(p wire.Parcel) error {
				for _, record := range p.Messages() {
					if err := to.expectReplies(ctx, record.Reply); err != nil {
						return err
					}
				}
				return to.outbox.Forward(ctx, p)
			})
		})
	}
	return tasks.Wait()
}

// farRound is how long the router looks for the far server before it draws conclusions.
const farRound = 2 * time.Second

// awaitAdmission returns nil once the far server has let the router in, or the
// denial if it refuses first. Later refusals, as in a change of keys, are waited out.
func awaitAdmission(ctx context.Context, far *discovery.Finder, logger *slog.Logger) error {
	for first := true; ; first = false {
		round, cancel := context.WithTimeout(ctx, farRound)
		_, err := far.Await(round)
		cancel()
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case errors.Is(err, fault.ErrDenied) || errors.Is(err, net.ErrClosed):
			return fmt.Errorf("the far end: %w", err)
		case first:
			logger.Warn("waiting for the far server", "err", err)
		}
	}
}

// maxPatterns is how many of a subscription's interests may be patterns. The rest are inboxes.
const maxPatterns = wire.MaxInterests - maxInboxes

// narrow returns the part of interests that filters let through. If that takes too many
// patterns, it returns the filters themselves.
func narrow(interests []wire.Interest, filters []string, router uint64) []wire.Interest {
	var narrowed []wire.Interest
	for _, w := range interests {
		for _, filter := range filters {
			if both, ok := subject.Intersect(w.Pattern, filter); ok && len(both) <= subject.MaxLength {
				narrowed = append(narrowed, wire.Interest{Pattern: both, Via: w.Via, Away: w.Away})
			}
		}
	}
	if len(narrowed) > maxPatterns {
		return interestsIn(filters, router)
	}
	return narrowed
}

func interestsIn(filters []string, via ...uint64) []wire.Interest {
	return collect.Map(filters, func(filter string) wire.Interest { return wire.Interest{Pattern: filter, Via: via} })
}

const maxInboxes = 2048

// inboxes is the patterns for replies that a router carries back, one for each
// requester. When it is full, the one that has gone unused the longest gives way.
type inboxes struct {
	used  map[string]uint64
	clock uint64
}

// expect records a reply subject if it is an inbox, and calls resubscribe if that
// changed the patterns. It does both under mu, which guards the inboxes.
func (in *inboxes) expect(reply string, mu *sync.Mutex, resubscribe func() error) error {
	if !subject.IsInbox(reply) {
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	owner, _, hasMore := strings.Cut(strings.TrimPrefix(reply, subject.Inbox+"."), ".")
	pattern := reply
	if hasMore {
		pattern = subject.Inbox + "." + owner + ".>"
	}
	if in.used == nil {
		in.used = map[string]uint64{}
	}
	_, known := in.used[pattern]
	if !known && len(in.used) == maxInboxes {
		stalest := ""
		for other, at := range in.used {
			if stalest == "" || at < in.used[stalest] {
				stalest = other
			}
		}
		delete(in.used, stalest)
	}
	in.clock++
	in.used[strings.Clone(pattern)] = in.clock
	if known {
		return nil
	}
	return resubscribe()
}
