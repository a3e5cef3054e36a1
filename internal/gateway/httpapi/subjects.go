package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/djinn/djinn/events/bus"
)

// An outgoing is a message that a caller publishes.
type outgoing struct {
	Subject string          `json:"subject"`
	Reply   string          `json:"reply"`
	Fields  json.RawMessage `json:"fields"`
}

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
		stats.Subjects, stats.Subscriptions, stats.Peers = array(stats.Subjects), array(stats.Subscriptions), array(stats.Peers)
		return stats, err
	})
}

func (g *Gateway) publishOne(x *exchange) error {
	return g.publish(x, outgoing{Subject: x.r.PathValue("subject"), Reply: x.query.Get("reply"), Fields: x.body})
}

func (g *Gateway) publishAll(x *exchange) error {
	var messages []outgoing
	x.decode(&messages)
	return g.publish(x, messages...)
}

// publish uses a transaction even for one message. All requests share one bus client, and this
// way a refusal reaches the request that caused it, and a failed one leaves nothing in the buffer.
func (g *Gateway) publish(x *exchange, messages ...outgoing) error {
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
	return answer(x, x.span("timeout"), func(ctx context.Context) (bus.Message, error) {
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
		return func(yield func(event, error) bool) {
			defer subscription.Close()
			for message, err := range subscription.Messages(ctx) {
				next := event{"message", message}
				if _, ok := errors.AsType[*bus.LossError](err); ok {
					next, err = gapEvent(err), nil
				}
				if !yield(next, err) {
					return
				}
			}
		}, nil
	})
}
