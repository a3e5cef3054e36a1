package api

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/gateway/shape"
)

// messageFields lets a message have no fields.
func messageFields(text []byte) json.RawMessage {
	if len(text) == 0 {
		return json.RawMessage("{}")
	}
	return text
}

func busStats(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) (bus.Stats, error) {
		stats, err := r.node.Bus().Stats(ctx)
		stats.Subjects, stats.Subscriptions, stats.Peers = shape.Array(stats.Subjects), shape.Array(stats.Subscriptions), shape.Array(stats.Peers)
		return stats, err
	})
}

func publishOne(r *Request) (any, error) {
	return r.publish(shape.Publication{Subject: r.Params.Get("subject"), Reply: r.Params.Get("reply"), Fields: r.Body})
}

func publishAll(r *Request) (any, error) {
	var messages []shape.Publication
	r.decode(&messages)
	return r.publish(messages...)
}

// publish uses a transaction even for one message. All requests share one bus client, and this
// way a refusal reaches the request that caused it, and a failed one leaves nothing in the buffer.
func (r *Request) publish(messages ...shape.Publication) (any, error) {
	return r.perform(func(ctx context.Context) error {
		transaction := r.node.Bus().Begin()
		defer transaction.Abort(ctx)
		for _, m := range messages {
			if err := transaction.Publish(ctx, m.Subject, messageFields(m.Fields), bus.ReplyTo(m.Reply)); err != nil {
				return err
			}
		}
		return transaction.Commit(ctx)
	})
}

func request(r *Request) (any, error) {
	return answer(r, r.waitTime("timeout"), func(ctx context.Context) (bus.Message, error) {
		return r.node.Bus().Request(ctx, r.Params.Get("subject"), messageFields(r.Body))
	})
}

func subscribe(r *Request) (any, error) {
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		opening, cancel := r.within(0)
		defer cancel()
		subscription, err := r.node.Bus().Subscribe(opening, r.Params.Get("subject"), bus.Share(r.Params.Get("share")))
		if err != nil {
			return nil, err
		}
		return eventsOf(subscription.Messages(ctx), subscription, func(message bus.Message) Event { return Event{"message", message} }), nil
	})
}
