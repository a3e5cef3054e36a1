package httpapi

import (
	"context"
	"iter"
	"strings"

	"github.com/google/uuid"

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
	method, arg := x.r.PathValue("method"), x.value()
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
	return answer(x, timeout, func(ctx context.Context) (tuple.Value, error) {
		result, err := remote.Call[tuple.Value](ctx, target, method, arg, remote.Strict)
		return result, shape.ServiceFailure(err)
	})
}

// results is the source of a streaming method's elements, which "end" follows if all went well.
func results(target remote.Target, method string, arg tuple.Value) source {
	return func(ctx context.Context) (iter.Seq2[event, error], error) {
		return func(yield func(event, error) bool) {
			for result, err := range remote.Stream[tuple.Value](ctx, target, method, arg, remote.Strict) {
				if err != nil {
					yield(event{}, shape.ServiceFailure(err))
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
