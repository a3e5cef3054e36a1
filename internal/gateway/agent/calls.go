package agent

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

var errUnanswered = fault.Errorf(remote.ErrOutcomeUnknown, "outcome unknown: the service's program ended before it answered")

// A call is a request of the agent's, for a method that the program offers.
type call struct {
	// replies has room for a stream's window, and then for the answer.
	replies chan reply
}

type reply struct {
	value json.RawMessage
	err   error
	last  bool
}

type callParams struct {
	// Offer is the ID of the request that offered the item. Calls may come before that request's first event.
	Offer  id        `json:"offer"`
	Method string    `json:"method"`
	Body   codec.Raw `json:"body,omitempty"`
	Caller string    `json:"caller,omitempty"`
}

// Call implements [api.Callee].
func (a *agent) Call(ctx, offer context.Context, method string, arg codec.Raw) (codec.Raw, error) {
	result, err := a.ask(ctx, offer, method, arg, nil)
	if err != nil {
		return "", err
	}
	return encode(method, result)
}

// Stream implements [api.Callee].
func (a *agent) Stream(ctx, offer context.Context, method string, arg codec.Raw, send func(codec.Raw) error) error {
	_, err := a.ask(ctx, offer, method, arg, func(element json.RawMessage) error {
		value, err := encode(method, element)
		if err != nil {
			return err
		}
		return send(value)
	})
	return err
}

// encode drops the code from its error, which would tell the caller that the fault was its own.
func encode(method string, result json.RawMessage) (codec.Raw, error) {
	if result == nil {
		return "", nil
	}
	value, err := codec.FromJSON(result)
	if err != nil {
		return "", fault.Restore(nil, method+" ran, but its result cannot be sent: "+err.Error())
	}
	return codec.Native(value), nil
}

// ask has the program run a method. Each is nil unless the method is a stream.
func (a *agent) ask(ctx, offer context.Context, method string, arg codec.Raw, each func(json.RawMessage) error) (json.RawMessage, error) {
	c := &call{replies: make(chan reply, 1)}
	if each != nil {
		c.replies = make(chan reply, window+1)
	}
	of, err := a.addCall(c)
	if err != nil {
		return nil, err
	}
	defer a.cancelCall(of)
	params := callParams{offer.Value(requestKey{}).(id), method, arg, remote.PeerFrom(ctx).Identity}
	if err := a.send(ctx, outgoing{ID: of, Method: "call", Params: params}); err != nil {
		return nil, err
	}
	for taken := 1; ; taken++ {
		next, err := wake.ReceiveWhile(ctx, a.ctx, c.replies)
		switch {
		case err != nil && ctx.Err() == nil:
			return nil, errUnanswered
		case err != nil:
			return nil, err
		case next.last:
			return next.value, next.err
		}
		if err = each(next.value); err == nil && taken%(window/2) == 0 {
			err = a.send(ctx, outgoing{Method: "credit", Params: flow{ID: of, Events: window / 2}})
		}
		if err != nil {
			return nil, err
		}
	}
}

func (a *agent) addCall(c *call) (id, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.calls) >= maxRequests {
		return "", fault.Limit("calls in progress", len(a.calls)+1, maxRequests)
	}
	a.lastCall++
	of := id(strconv.FormatUint(a.lastCall, 10))
	a.calls[of] = c
	return of, nil
}

// removeCall returns nil for a call that has ended.
func (a *agent) removeCall(of id) *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.calls[of]
	delete(a.calls, of)
	return c
}

// cancelCall tells the program to stop, unless it has answered.
func (a *agent) cancelCall(of id) {
	if a.removeCall(of) != nil {
		_ = a.send(a.ctx, outgoing{Method: "cancel", Params: flow{ID: of}}) // It fails only if the program has gone.
	}
}

func (a *agent) answered(m incoming) {
	c := a.removeCall(m.ID)
	switch {
	case c == nil:
	case m.Error != nil:
		c.replies <- reply{err: m.Error.restore(), last: true}
	default:
		c.replies <- reply{value: m.Result, last: true}
	}
}

// streamed takes an element of a stream. Only the reader sends on replies, so room that it sees stays.
func (a *agent) streamed(m incoming) {
	of := id(m.Params["id"])
	a.mu.Lock()
	c := a.calls[of]
	a.mu.Unlock()
	switch {
	case c == nil:
	case len(c.replies) < cap(c.replies)-1:
		c.replies <- reply{value: m.Params["data"]}
	default:
		a.cancelCall(of)
		c.replies <- reply{err: fault.Restore(nil, "the service's program sent an event that it had no credit for"), last: true}
	}
}
