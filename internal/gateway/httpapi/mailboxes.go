package httpapi

import (
	"context"
	"math"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
)

func (g *Gateway) mailbox(x *exchange) *mailbox.Mailbox {
	return g.node.Mailbox(x.r.PathValue("mailbox"))
}

func (g *Gateway) listMailboxes(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) ([]shape.Mailbox, error) {
		boxes, err := g.node.Mailboxes(ctx)
		return collect.Map(boxes, shape.MailboxOf), err
	})
}

func (g *Gateway) getMailbox(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (shape.Mailbox, error) {
		info, err := g.mailbox(x).Info(ctx)
		return shape.MailboxOf(info), err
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
	messages := shape.Values(x.tuples())
	return x.perform(func(ctx context.Context) error { return g.mailbox(x).Send(ctx, messages...) })
}

func (g *Gateway) receiveMessage(x *exchange) error {
	wait, term := x.waitTime("wait"), x.duration("lease", leasing.DefaultTerm)
	receive := tryOrWait(wait, g.mailbox(x).TryReceive, g.mailbox(x).Receive)
	return answer(x, wait, func(ctx context.Context) (shape.Claim, error) {
		message, err := receive(ctx, mailbox.Lease(term))
		if err != nil {
			return shape.Claim{}, err
		}
		lease, err := g.handOverToken(x, message.Detach(), term, wait)
		return shape.Claim{Tuple: message.Tuple, Subscription: message.Subscription, Attempt: message.Attempt, Lease: lease}, err
	})
}

func (g *Gateway) ackMessage(x *exchange) error {
	message, err := g.mailbox(x).Resume(x.r.PathValue("lease"))
	x.fail(err)
	return x.perform(func(ctx context.Context) error { return message.Ack(ctx) })
}

func (g *Gateway) putSubscription(x *exchange) error {
	var feed shape.Feed
	x.decode(&feed)
	source, err := feed.Source()
	x.fail(err)
	return answer(x, 0, func(ctx context.Context) (mailbox.Subscription, error) {
		return g.mailbox(x).Subscribe(ctx, x.r.PathValue("subscription"), source)
	})
}

func (g *Gateway) deleteSubscription(x *exchange) error {
	return x.perform(func(ctx context.Context) error { return g.mailbox(x).Unsubscribe(ctx, x.r.PathValue("subscription")) })
}
