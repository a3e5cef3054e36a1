package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/gateway/api"
)

var errNoOperation = fault.New("no-route", "no such operation")

type operation struct {
	api.Signature
	run func(*api.Request) (any, error)
}

var operations = sync.OnceValue(func() map[string]operation {
	byName := map[string]operation{}
	for _, op := range api.Operations {
		byName[op.Name] = operation{op.InSession(), op.Run}
	}
	return byName
})

// A request is one of the program's, in progress.
type request struct {
	id       id
	cancel   context.CancelFunc
	credit   atomic.Int64
	credited wake.Signal
}

// requestKey finds a request's ID in its context.
type requestKey struct{}

func (a *agent) start(m incoming) {
	op, known := operations()[m.Method]
	if !known {
		a.refuse(m.ID, methodNotFound, fault.Errorf(errNoOperation, "there is no operation %.64q", m.Method))
		return
	}
	values, err := m.Params.values()
	if err = cmp.Or(err, op.Check(values)); err == nil && m.Params["body"] != nil && !op.Body {
		err = fault.Invalidf("this operation takes no body")
	}
	if err != nil {
		a.refuse(m.ID, invalidParams, err)
		return
	}
	err = a.launch(m.ID, func(ctx context.Context, r *request) (any, error) {
		result, err := op.run(&api.Request{
			Backend: a.backend, Context: ctx, Params: values, Body: m.Params["body"],
			Local: true, Charge: func(int) error { return nil },
			Progress: func(event api.Event) { _ = a.sendEvent(ctx, r, event) }, // If the caller has gone, ctx ends the work.
		})
		if err != nil {
			return nil, err
		}
		return a.follow(ctx, r, result)
	})
	if err != nil {
		a.refuse(m.ID, invalidRequest, err)
	}
}

// launch runs a request on a goroutine of its own, and answers it.
func (a *agent) launch(of id, run func(context.Context, *request) (any, error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.requests == nil:
		return api.ErrGone
	case of == "" || of == nullID:
		return fault.Invalidf("an operation needs an ID, by which its answer names it")
	case a.requests[of] != nil:
		return fault.Invalidf("the ID %s is that of a request in progress", of)
	case len(a.requests) >= maxRequests:
		return fault.Limit("requests in progress", len(a.requests)+1, maxRequests)
	}
	ctx, cancel := context.WithCancel(context.WithValue(a.ctx, requestKey{}, of))
	r := &request{id: of, cancel: cancel, credited: wake.NewSignal()}
	r.credit.Store(window)
	a.requests[of] = r
	a.running.Go(func() {
		defer cancel()
		result, err := run(ctx, r)
		a.mu.Lock()
		delete(a.requests, of)
		a.mu.Unlock()
		if err == nil {
			err = a.send(a.ctx, outgoing{ID: of, Result: shown(result)})
		}
		if err != nil {
			a.refuse(of, failed, err)
		}
	})
	return nil
}

// shown makes no result null, and an empty list [].
func shown(result any) any {
	if result == nil {
		return json.RawMessage("null")
	}
	if value := reflect.ValueOf(result); value.Kind() == reflect.Slice && value.IsNil() {
		return json.RawMessage("[]")
	}
	return result
}

// follow sends the events of a result that has them, and returns what the request is then answered with.
func (a *agent) follow(ctx context.Context, r *request, result any) (any, error) {
	switch result := result.(type) {
	case api.Held:
		if a.sendEvent(ctx, r, api.Event{Name: "open", Data: result.Shown}) != nil {
			r.cancel()
		}
		return nil, result.Keep(ctx)
	case api.Stream:
		return nil, a.stream(ctx, r, result.Open)
	}
	return result, nil
}

func (a *agent) stream(ctx context.Context, r *request, open api.Source) error {
	events, err := open(ctx)
	if err != nil {
		return err
	}
	if a.sendEvent(ctx, r, api.Event{Name: "open"}) != nil {
		r.cancel() // The events are run all the same, so that they can clean up.
	}
	for event, err := range events {
		if err == nil {
			err = a.sendEvent(ctx, r, event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) sendEvent(ctx context.Context, r *request, event api.Event) error {
	for r.credit.Load() <= 0 && ctx.Err() == nil {
		_ = wake.On(ctx, r.credited) // The check below sees if ctx has ended.
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.credit.Add(-1)
	return a.send(ctx, outgoing{Method: "event", Params: flow{ID: r.id, Event: event.Name, Data: event.Data}})
}

// steer cancels a request or gives it credit. One that has been answered meanwhile is no mistake.
func (a *agent) steer(m incoming) {
	a.mu.Lock()
	r := a.requests[id(m.Params["id"])]
	a.mu.Unlock()
	events, err := strconv.ParseUint(string(m.Params["events"]), 10, 31)
	switch {
	case m.Params["id"] == nil || m.Method == "credit" && err != nil:
		a.refuse(m.ID, invalidParams, fault.Invalidf(`cancel takes {"id":ID}, and credit {"id":ID,"events":COUNT}`))
	case r == nil:
	case m.Method == "cancel":
		r.cancel()
	default:
		r.credit.Add(int64(events))
		r.credited.Notify()
	}
}
