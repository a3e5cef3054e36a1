package httpapi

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

func (g *Gateway) busStats(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) (bus.Stats, error) {
		stats, err := g.node.Bus().Stats(ctx)
		stats.Subjects, stats.Subscriptions, stats.Peers = shape.Array(stats.Subjects), shape.Array(stats.Subscriptions), shape.Array(stats.Peers)
		return stats, err
	})
}

func (g *Gateway) publishOne(x *exchange) error {
	return g.publish(x, shape.Publication{Subject: x.r.PathValue("subject"), Reply: x.query.Get("reply"), Fields: x.body})
}

func (g *Gateway) publishAll(x *exchange) error {
	var messages []shape.Publication
	x.decode(&messages)
	return g.publish(x, messages...)
}

// publish uses a transaction even for one message. All requests share one bus client, and this
// way a refusal reaches the request that caused it, and a failed one leaves nothing in the buffer.
func (g *Gateway) publish(x *exchange, messages ...shape.Publication) error {
	return x.perform(func(ctx context.Context) error {
		transaction := g.node.Bus().Begin()
		defer transaction.Abort(ctx)
		for _, m := range messages {
			if err := transaction.Publish(ctx, m.Subject, messageFields(m.Fields), bus.ReplyTo(m.Reply)); err != nil {
				return err
			}
		}
		return transaction.Commit(ctx)
	})
}

func (g *Gateway) request(x *exchange) error {
	return answer(x, x.waitTime("timeout"), func(ctx context.Context) (bus.Message, error) {
		return g.node.Bus().Request(ctx, x.r.PathValue("subject"), messageFields(x.body))
	})
}

func (g *Gateway) subscribe(x *exchange) error {
	return g.serveEvents(x, func(ctx context.Context) (iter.Seq2[event, error], error) {
		opening, cancel := x.within(0)
		defer cancel()
		subscription, err := g.node.Bus().Subscribe(opening, x.r.PathValue("subject"))
		if err != nil {
			return nil, err
		}
		return eventsOf(subscription.Messages(ctx), subscription, func(message bus.Message) event { return event{"message", message} }), nil
	})
}
