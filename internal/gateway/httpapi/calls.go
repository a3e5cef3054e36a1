package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A byID is the target for one item. Unlike [lookup.Service], it does not wait for one that is absent.
type byID struct {
	g  *Gateway
	id uuid.UUID
}

func (t byID) Try(ctx context.Context, attempt func(remote.Route) error) error {
	item, err := t.g.item(ctx, t.id)
	if err != nil {
		return err
	}
	route, err := t.g.node.Route(ctx, item)
	if err != nil {
		return err
	}
	return attempt(route)
}

func (g *Gateway) listMethods(x *exchange) error {
	target := byID{g, x.serviceID(x.r.PathValue("id"))}
	return answer(x, 0, func(ctx context.Context) ([]remote.MethodInfo, error) { return remote.ListMethods(ctx, target) })
}

func (g *Gateway) callByID(x *exchange) error {
	return g.call(x, byID{g, x.serviceID(x.r.PathValue("id"))})
}

func (g *Gateway) callByTemplate(x *exchange) error {
	template, anyMatch := x.serviceTemplate(), x.flag("any")
	x.required("type")
	service := g.node.Service(template)
	if anyMatch {
		service = service.Any()
	}
	return g.call(x, service)
}

func (g *Gateway) call(x *exchange, target remote.Target) error {
	encoded, _ := codec.Marshal(x.value()) // A Value is always encodable.
	method, arg := x.r.PathValue("method"), codec.Native(encoded)
	streams, timeout := x.flag("stream"), x.waitTime("timeout")
	if strings.Contains(method, "/") {
		x.fail(fault.Errorf(remote.ErrNoMethod, "%q is machinery, which cannot be called over HTTP", method))
	}
	if streams && timeout > 0 {
		x.fail(fault.Invalidf("a stream takes no timeout: it lasts until the caller hangs up"))
	}
	if streams {
		return g.serveResults(x, results(target, method, arg))
	}
	return answer(x, timeout, func(ctx context.Context) (json.RawMessage, error) {
		return resultJSON(remote.Call[codec.Raw](ctx, target, method, arg, remote.Strict))
	})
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

// results is the source of a streaming method's elements, which "end" follows if all went well.
func results(target remote.Target, method string, arg codec.Raw) source {
	return func(ctx context.Context) (iter.Seq2[event, error], error) {
		return func(yield func(event, error) bool) {
			for element, err := range remote.Stream[codec.Raw](ctx, target, method, arg, remote.Strict) {
				result, err := resultJSON(element, err)
				if err != nil {
					yield(event{}, err)
					return
				}
				if !yield(event{"result", result}, nil) {
					return
				}
			}
			yield(bare("end"), nil)
		}, nil
	}
}
