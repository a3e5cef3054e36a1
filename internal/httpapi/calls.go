package httpapi

import (
	"context"
	"iter"
	"net/http"
	"strings"

	"github.com/djinn/djinn/internal/fault"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func (g *Gateway) listMethods(x *exchange) error {
	target, err := g.serviceByID(x)
	if err != nil {
		return err
	}
	ctx, cancel := x.within(0)
	defer cancel()
	methods, err := remote.ListMethods(ctx, target)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, array(methods))
}

func (g *Gateway) serviceByID(x *exchange) (remote.Target, error) {
	item, err := g.itemByID(x)
	if err != nil {
		return nil, err
	}
	ctx, cancel := x.within(0)
	defer cancel()
	return g.node.Route(ctx, item)
}

func (g *Gateway) callByID(x *exchange) error {
	target, err := g.serviceByID(x)
	if err != nil {
		return err
	}
	return g.call(x, target)
}

func (g *Gateway) callByTemplate(x *exchange) error {
	template, anyMatch := x.serviceTemplate(), x.flag("any")
	x.required("type")
	if x.err != nil {
		return x.err
	}
	service := g.node.Service(template)
	if anyMatch {
		service = service.Any()
	}
	return g.call(x, service)
}

func (g *Gateway) call(x *exchange, target remote.Target) error {
	method, arg := x.r.PathValue("method"), x.value()
	streams, timeout := x.flag("stream"), x.span("timeout")
	if strings.Contains(method, "/") {
		x.fail(fault.Errorf(remote.ErrNoMethod, "%q is machinery, which cannot be called over HTTP", method))
	}
	if streams && timeout > 0 {
		x.fail(fault.Invalidf("a stream takes no timeout: it lasts until the caller hangs up"))
	}
	if x.err != nil {
		return x.err
	}
	if streams {
		return g.serveResults(x, results(target, method, arg))
	}
	ctx, cancel := x.within(timeout)
	defer cancel()
	result, err := remote.Call[tuple.Value](ctx, target, method, arg, remote.Strict)
	if err != nil {
		return serviceFailure(err)
	}
	return x.reply(http.StatusOK, result)
}

// results is the source of a streaming method's elements, which "end" follows if all went well.
func results(target remote.Target, method string, arg tuple.Value) source {
	return func(ctx context.Context) (iter.Seq2[event, error], error) {
		return func(yield func(event, error) bool) {
			for result, err := range remote.Stream[tuple.Value](ctx, target, method, arg, remote.Strict) {
				if err != nil {
					yield(event{}, serviceFailure(err))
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
