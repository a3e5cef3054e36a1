package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A byID is the target for one item. Unlike [lookup.Service], it does not wait for one that is absent.
type byID struct {
	r  *Request
	id uuid.UUID
}

func (t byID) Try(ctx context.Context, attempt func(remote.Route) error) error {
	item, err := t.r.item(ctx, t.id)
	if err != nil {
		return err
	}
	route, err := t.r.node.Route(ctx, item)
	if err != nil {
		return err
	}
	return attempt(route)
}

func listMethods(r *Request) (any, error) {
	target := byID{r, r.serviceID()}
	return answer(r, 0, func(ctx context.Context) ([]remote.MethodInfo, error) { return remote.ListMethods(ctx, target) })
}

func callByID(r *Request) (any, error) {
	return r.call(byID{r, r.serviceID()})
}

func callByTemplate(r *Request) (any, error) { return r.call(r.service()) }

// service returns the target that the request describes. Requests that
// give the same "sticky" share one, and so stay with the item that it chose.
func (r *Request) service() *lookup.Service {
	template, anyMatch := r.serviceTemplate(), r.flag("any")
	r.required("type")
	service := r.node.Service(template)
	if anyMatch {
		service = service.Any()
	}
	if key := r.Params.Get("sticky"); key != "" && r.err == nil {
		return r.session.stick(key, service)
	}
	return service
}

func resolveService(r *Request) (any, error) { return answer(r, 0, r.service().Item) }

func watchEvents(r *Request) (any, error) {
	service, name, filter := r.service(), r.required("events"), r.argument()
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		opening, cancel := r.within(0)
		defer cancel()
		subscription, err := events.Subscribe[codec.Raw](opening, service, name, events.Filter(filter))
		if err != nil {
			return nil, err
		}
		return eventsOf(subscription.Events(ctx), subscription, func(e events.Event[codec.Raw]) Event { return Event{"result", e.Value} }), nil
	})
}

func (r *Request) call(target remote.Target) (any, error) {
	method, arg := r.Params.Get("method"), r.argument()
	streams, timeout := r.flag("stream"), r.waitTime("timeout")
	if strings.Contains(method, "/") {
		r.fail(fault.Errorf(remote.ErrNoMethod, "%q is machinery, which only Djinn itself calls", method))
	}
	if streams && timeout > 0 {
		r.fail(fault.Invalidf("a stream takes no timeout: it lasts until the caller hangs up"))
	}
	if streams {
		return Stream{Open: results(func(ctx context.Context) iter.Seq2[codec.Raw, error] {
			return remote.Stream[codec.Raw](ctx, target, method, arg, remote.Strict)
		})}, r.err
	}
	call := func(ctx context.Context) (codec.Raw, error) {
		return remote.Call[codec.Raw](ctx, target, method, arg, remote.Strict)
	}
	if r.Polled {
		return Stream{Open: results(func(ctx context.Context) iter.Seq2[codec.Raw, error] {
			return func(yield func(codec.Raw, error) bool) {
				ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, workTimeout))
				defer cancel()
				yield(call(ctx))
			}
		})}, r.err
	}
	return answer(r, timeout, func(ctx context.Context) (json.RawMessage, error) { return resultJSON(call(ctx)) })
}

// resultJSON shows a result as a tuple would hold it, or as it came if no tuple could.
func resultJSON(result codec.Raw, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, shape.ServiceFailure(err)
	}
	if value, err := tuple.ValueOf(result); err == nil {
		return value.MarshalJSON()
	}
	shown, err := result.MarshalJSON()
	if err != nil { // Its code would blame the request.
		return nil, shape.ServiceFailure(errors.New("the method ran, but its result cannot be shown as JSON: " + err.Error()))
	}
	return shown, nil
}

// results is the source of a call's results, which "end" follows if all went well.
func results(call func(context.Context) iter.Seq2[codec.Raw, error]) Source {
	return func(ctx context.Context) (iter.Seq2[Event, error], error) {
		return func(yield func(Event, error) bool) {
			for element, err := range call(ctx) {
				result, err := resultJSON(element, err)
				if err != nil {
					yield(Event{}, err)
					return
				}
				if !yield(Event{"result", result}, nil) {
					return
				}
			}
			yield(Bare("end"), nil)
		}, nil
	}
}
