package httpapi

import (
	"context"
	"math"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// A mailboxInfo gives what is left of the lease in seconds, like every other duration.
type mailboxInfo struct {
	mailbox.Info
	Remaining *float64 `json:"remaining,omitempty"`
}

func infoOf(info mailbox.Info) mailboxInfo {
	info.Subscriptions = array(info.Subscriptions)
	if info.Remaining == 0 {
		return mailboxInfo{Info: info}
	}
	return mailboxInfo{info, seconds(info.Remaining)}
}

func (g *Gateway) mailbox(x *exchange) *mailbox.Mailbox {
	return g.node.Mailbox(x.r.PathValue("mailbox"))
}

func (g *Gateway) listMailboxes(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) ([]mailboxInfo, error) {
		boxes, err := g.node.Mailboxes(ctx)
		infos := make([]mailboxInfo, len(boxes))
		for i, box := range boxes {
			infos[i] = infoOf(box)
		}
		return infos, err
	})
}

func (g *Gateway) getMailbox(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (mailboxInfo, error) {
		info, err := g.mailbox(x).Info(ctx)
		return infoOf(info), err
	})
}

func (g *Gateway) putMailbox(x *exchange) error {
	term, capacity := x.term(leasing.Forever), x.count("capacity", mailbox.DefaultCapacity, 1, math.MaxInt32)
	return x.perform(func(ctx context.Context) error {
		return g.mailbox(x).Create(ctx, mailbox.Lease(term), mailbox.Capacity(capacity))
	})
}

func (g *Gateway) deleteMailbox(x *exchange) error { return x.perform(g.mailbox(x).Delete) }

func (g *Gateway) sendMessages(x *exchange) error {
	messages := asValues(x.tuples())
	return x.perform(func(ctx context.Context) error { return g.mailbox(x).Send(ctx, messages...) })
}

func (g *Gateway) receiveMessage(x *exchange) error {
	wait, term := x.span("wait"), x.duration("lease", leasing.DefaultTerm)
	receive := g.mailbox(x).TryReceive
	if wait > 0 {
		receive = g.mailbox(x).Receive
	}
	return answer(x, wait, func(ctx context.Context) (claimed, error) {
		message, err := receive(ctx, mailbox.Lease(term))
		if err != nil {
			return claimed{}, err
		}
		lease, err := g.handOverToken(x, message.Detach(), term, wait)
		return claimed{Tuple: message.Tuple, Subscription: message.Subscription, Attempt: message.Attempt, Lease: lease}, err
	})
}

func (g *Gateway) ackMessage(x *exchange) error {
	message, err := g.mailbox(x).Resume(x.r.PathValue("lease"))
	x.fail(err)
	return x.perform(func(ctx context.Context) error { return message.Ack(ctx) })
}

// A feed says what a mailbox subscribes to: the writes to a space, the changes to
// services, or the events of one service.
type feed struct {
	Space  string      `json:"space"`
	Type   string      `json:"type"`
	Where  []string    `json:"where"`
	Events string      `json:"events"`
	Filter tuple.Value `json:"filter"`
}

func (f feed) source() (mailbox.Source, error) {
	services := lookup.Where(f.Where...)
	if f.Type != "" {
		services = lookup.Type(f.Type).Where(f.Where...)
	}
	switch {
	case f.Space != "" && f.Events != "":
		return mailbox.Source{}, fault.Invalidf(`a subscription has "space" or "events", not both`)
	case f.Events != "":
		return mailbox.Events(services, f.Events, f.Filter.Any()), nil
	case f.Filter.Kind() != tuple.KindNull:
		return mailbox.Source{}, fault.Invalidf(`"filter" goes with "events"`)
	case f.Space != "":
		return mailbox.Space(f.Space, tuple.Type(f.Type).Where(f.Where...)), nil
	default:
		return mailbox.Lookup(services), nil
	}
}

func (g *Gateway) putSubscription(x *exchange) error {
	var f feed
	x.decode(&f)
	source, err := f.source()
	x.fail(err)
	return answer(x, 0, func(ctx context.Context) (mailbox.Subscription, error) {
		return g.mailbox(x).Subscribe(ctx, x.r.PathValue("subscription"), source)
	})
}

func (g *Gateway) deleteSubscription(x *exchange) error {
	return x.perform(func(ctx context.Context) error { return g.mailbox(x).Unsubscribe(ctx, x.r.PathValue("subscription")) })
}
