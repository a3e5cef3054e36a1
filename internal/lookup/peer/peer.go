// Package peer is lookup without a registrar. While a node has none in reach, its
// [Standby] answers for the node's own items, and its queries [Search] for others that do.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/remote"
)

const (
	// MaxPeers is the most peers that one query asks.
	MaxPeers = 256
	// MaxReaders is the most connections that a peer accepts.
	MaxReaders = 1024

	// askAfter is how long from a node's start a registrar has to make itself heard before peers are asked.
	askAfter = 40 * time.Millisecond
	// noMatchAfter is how long from a node's start, or its loss of a registrar, a lookup doubts that nothing
	// matches. It covers the repeat of a lost question, and holders that notice the loss a heartbeat later.
	noMatchAfter = 1500 * time.Millisecond

	// version rises only when an older reader could not use a newer peer.
	version        = "1"
	methodDescribe = "describe"
	// maxListedGroups fit a TXT record.
	maxListedGroups = 16
)

// A Description is what a peer says of itself.
type Description struct {
	// Run names one spell of answering.
	Run    string
	Host   string
	Groups []string
	Items  int
}

// text is a hint that spares readers of other groups a connection.
func (d Description) text() []string {
	text, groups := []string{"v=" + version, "run=" + d.Run}, d.Groups
	if len(groups) > maxListedGroups {
		groups = []string{discovery.AllGroups}
	}
	for i, group := range groups {
		text = append(text, wire.GroupKey(i)+"="+group)
	}
	return text
}

// runOf returns the run that an instance announces, or "" if it is not for these groups.
func runOf(in dnssd.Instance, wanted []string) string {
	var groups []string
	for i := range maxListedGroups {
		if group, ok := in.Value(wire.GroupKey(i)); ok {
			groups = append(groups, group)
		}
	}
	if v, _ := in.Value("v"); v != version || !shareGroup(wanted, groups) {
		return ""
	}
	run, _ := in.Value("run")
	return run
}

// shareGroup reports whether one registrar could serve both sides.
func shareGroup(ours, theirs []string) bool {
	return slices.Contains(theirs, discovery.AllGroups) || slices.ContainsFunc(ours, func(group string) bool {
		return group == discovery.AllGroups || slices.Contains(theirs, group)
	})
}

// A Peer is a node that is connected, and has confirmed its groups.
type Peer struct {
	Description
	Conn   *remote.Conn
	caller *secure.Caller
}

// Route is the target for the read side of the lookup protocol.
func (p Peer) Route() remote.Route { return p.Conn.Service(catalog.Service) }

// MayHold reports whether the peer's word for an item counts. No registrar has
// checked it, so each reader does.
func (p Peer) MayHold(item *catalog.Item) bool {
	return item.Validate() == nil && mayHold(p.caller, item)
}

func mayHold(holder *secure.Caller, item *catalog.Item) bool {
	return !slices.ContainsFunc(item.Types, func(name string) bool {
		return secure.IsServerType(name) || !holder.May(secure.Register, name)
	})
}

// A Network is one node's access to peers. It is safe for concurrent use.
type Network struct {
	finder      *discovery.Finder
	pool        *remote.Pool
	credentials *secure.Credentials
	logger      *slog.Logger
	started     time.Time
	// Off is why the node takes no part in peer lookup even by multicast, or "".
	Off string
}

// NewNetwork takes only values from ctx. The finder and the pool stay the caller's to close.
// Only a Standby uses the logger.
func NewNetwork(ctx context.Context, finder *discovery.Finder, pool *remote.Pool, logger *slog.Logger) *Network {
	return &Network{finder: finder, pool: pool, credentials: secure.From(ctx), logger: logger, started: time.Now(), Off: Forbidden(ctx)}
}

func (n *Network) outlook() wire.Outlook { return wire.OutlookOf(n.finder) }

// Forbidden says why a node with ctx's keys can take no part in peer lookup, or returns "".
func Forbidden(ctx context.Context) string {
	// The site's ACL may be on its servers alone, and their absence must not lift it.
	if credentials := secure.From(ctx); credentials.Self().Name != "" && !credentials.HasACL() {
		return "with a site CA, peers need the ACL too (--acl-file)"
	}
	return ""
}

// MayMatch is false for a query for the parts of a server, which no peer holds.
func MayMatch(q *catalog.Query) bool { return !slices.ContainsFunc(q.Types, secure.IsServerType) }

// Serves reports whether this node asks peers for what q selects.
func (n *Network) Serves(q *catalog.Query) bool { return n.Off == "" && MayMatch(q) }

// Unanswered adds to the error for a missing registrar what became of peers.
func (n *Network) Unanswered(noRegistrar error, status Status) error {
	switch failure := status.Failure; {
	case n.outlook().Endpoint == nil:
		return noRegistrar
	case n.Off != "":
		return fmt.Errorf("%w\n  peers were not asked: %s", noRegistrar, n.Off)
	case status.Answered && status.Missing == 0:
		return noRegistrar
	case status.Missing > 0 && (failure == nil || status.Answered):
		return fmt.Errorf("%w\n  %s", noRegistrar, status.Shortfall())
	case errors.Is(failure, remote.ErrDenied):
		return fault.Errorf(remote.ErrDenied, "%w\n  no peer answered either: %v", noRegistrar, failure)
	case failure != nil: // Only as text, or callers would take it for a lost connection, and try again.
		return fmt.Errorf("%w\n  no peer answered either: %s", noRegistrar, failure.Error())
	}
	return fmt.Errorf("%w\n  no peer answered either; a node is one while it holds an item (`djinn register`)", noRegistrar)
}

// Needed waits for as long as a registrar may be about to answer, and reports
// whether there is still none, and multicast is on.
func (n *Network) Needed(ctx context.Context) bool { return n.absentAt(ctx, n.started.Add(askAfter)) }

// absentAt is Needed, but gives registrars until earliest in any case.
func (n *Network) absentAt(ctx context.Context, earliest time.Time) bool {
	// A stream of false announcements must not put the answer off for ever.
	latest := time.Now().Add(time.Second)
	for ctx.Err() == nil {
		o := n.outlook()
		if o.InReach || o.Endpoint == nil {
			return false
		}
		wait := max(time.Until(earliest), min(time.Until(o.TryingUntil), time.Until(latest)))
		if wait <= 0 {
			return true
		}
		wake.Within(ctx, wait, o.Changed)
	}
	return false
}

// Trying reports whether a registrar has been heard, and the first attempt to reach it is still under way.
func (n *Network) Trying() bool { return !n.outlook().TryingUntil.IsZero() }

// AwaitAttempts waits while the node is [Network.Trying] and has no registrar, and returns the outlook then.
func (n *Network) AwaitAttempts(ctx context.Context) wire.Outlook {
	for {
		if o := n.outlook(); o.InReach || o.TryingUntil.IsZero() || wake.On(ctx, o.Changed) != nil {
			return o
		}
	}
}

// noMatchAt is the earliest time at which peers alone can show that nothing matches.
func (n *Network) noMatchAt(o wire.Outlook) time.Time {
	if o.LostAt.After(n.started) {
		return o.LostAt.Add(noMatchAfter)
	}
	return n.started.Add(noMatchAfter)
}

// awaitOutage waits until multicast is on and no registrar is in reach, or ctx
// ends. It reports whether one was in reach before.
func (n *Network) awaitOutage(ctx context.Context) (lost bool) {
	for {
		o := n.outlook()
		if !o.InReach && o.Endpoint != nil || wake.On(ctx, o.Changed) != nil {
			return lost
		}
		lost = lost || o.InReach
	}
}

// A spell is a time without registrars, and the overlap that follows it.
type spell struct {
	began wire.Outlook
	// overlap is how long a registrar must stay in reach to end it.
	overlap time.Duration
	endsAt  time.Time // zero while none is in reach
}

// over takes in the outlook at now. A change of groups or of multicast ends the spell at once.
func (s *spell) over(o wire.Outlook, now time.Time) bool {
	if !o.InReach {
		s.endsAt = time.Time{}
	} else if s.endsAt.IsZero() {
		s.endsAt = now.Add(s.overlap)
	}
	return s.interrupted(o) || o.InReach && !now.Before(s.endsAt)
}

func (s *spell) interrupted(o wire.Outlook) bool {
	return o.Endpoint != s.began.Endpoint || !slices.Equal(o.Groups, s.began.Groups)
}

// at returns a channel that is ready at the first of the times to come, or nil if there is none.
func at(now time.Time, times ...time.Time) <-chan time.Time {
	times = slices.DeleteFunc(times, func(t time.Time) bool { return !t.After(now) })
	if len(times) == 0 {
		return nil
	}
	return time.After(slices.MinFunc(times, time.Time.Compare).Sub(now))
}
