package api

import (
	"context"
	"math"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
)

func (r *Request) mailbox() *mailbox.Mailbox {
	return r.node.Mailbox(r.Params.Get("mailbox"))
}

func listMailboxes(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) ([]shape.Mailbox, error) {
		boxes, err := r.node.Mailboxes(ctx)
		return collect.Map(boxes, shape.MailboxOf), err
	})
}

func getMailbox(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) (shape.Mailbox, error) {
		info, err := r.mailbox().Info(ctx)
		return shape.MailboxOf(info), err
	})
}

func putMailbox(r *Request) (any, error) {
	term, capacity := r.term(leasing.Forever), r.count("capacity", mailbox.DefaultCapacity, 1, math.MaxInt32)
	return r.perform(func(ctx context.Context) error {
		return r.mailbox().Create(ctx, mailbox.Lease(term), mailbox.Capacity(capacity))
	})
}

func deleteMailbox(r *Request) (any, error) { return r.perform(r.mailbox().Delete) }

func sendMessages(r *Request) (any, error) {
	messages := shape.Values(r.tuples())
	return r.perform(func(ctx context.Context) error { return r.mailbox().Send(ctx, messages...) })
}

func receiveMessage(r *Request) (any, error) {
	wait, term := r.waitTime("wait"), r.duration("lease", leasing.DefaultTerm)
	return r.acquire(wait, func(ctx context.Context) (grant, error) {
		message, err := tryOrWait(wait, r.mailbox().TryReceive, r.mailbox().Receive)(ctx, mailbox.Lease(term))
		if err != nil {
			return grant{}, err
		}
		return grant{
			hold: hold{value: message, release: message.Release}, term: term, token: message.Token(), detach: message.Detach,
			show: func(lease shape.Lease) any {
				return shape.Claim{Tuple: message.Tuple, Subscription: message.Subscription, Attempt: message.Attempt, Lease: lease}
			},
		}, nil
	})
}

func ackMessage(r *Request) (any, error) {
	token := r.Params.Get("id")
	message, err := heldOr(r, token, r.mailbox().Resume)
	r.fail(err)
	return r.settle(func(ctx context.Context) error {
		defer r.session.finish(token)
		return message.Ack(ctx)
	})
}

func putSubscription(r *Request) (any, error) {
	var feed shape.Feed
	r.decode(&feed)
	source, err := feed.Source()
	r.fail(err)
	return answer(r, 0, func(ctx context.Context) (mailbox.Subscription, error) {
		return r.mailbox().Subscribe(ctx, r.Params.Get("subscription"), source)
	})
}

func deleteSubscription(r *Request) (any, error) {
	return r.perform(func(ctx context.Context) error { return r.mailbox().Unsubscribe(ctx, r.Params.Get("subscription")) })
}
