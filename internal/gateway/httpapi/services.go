package httpapi

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

const sampleItem = `{"types":["printer"],"name":"hp-3","endpoints":[{"protocol":"tcp","addr":":631"}],` +
	`"attributes":[{"type":"Attr","fields":{"ppm":30}}]}`

// postedIDs is the namespace of the IDs that POST derives from a type and a name.
var postedIDs = uuid.MustParse("6d0c5f0e-8a53-4f0b-9c1d-7e2b54a1d3c6")

func (x *exchange) serviceTemplate() lookup.Template {
	template := lookup.Type(x.query["type"]...).Where(x.query["where"]...)
	x.fail(template.Err())
	return template
}

func (x *exchange) serviceID(text string) uuid.UUID {
	id, err := uuid.Parse(text)
	if err != nil || id == uuid.Nil {
		x.fail(fault.Invalidf("%q is no service ID, which is a UUID; POST /v1/services chooses one", text))
	}
	return id
}

// forCaller keeps loopback addresses from a caller on another machine, where they would lead astray.
func (x *exchange) forCaller(item lookup.Item) lookup.Item {
	if !x.local {
		item.Endpoints = slices.DeleteFunc(slices.Clone(item.Endpoints), lookup.Endpoint.IsLoopback)
	}
	return item
}

func (g *Gateway) listServices(x *exchange) error {
	template, limit, wait := x.serviceTemplate(), x.count("limit", math.MaxInt32, 1, math.MaxInt32), x.waitTime("wait")
	if wait > 0 && x.err == nil {
		ctx, cancel := x.within(wait)
		defer cancel()
		// The lookup below reports whatever ended the wait.
		_, _ = g.node.Await(ctx, template, 1)
	}
	return answer(x, 0, func(ctx context.Context) ([]lookup.Item, error) {
		items, total, err := g.node.LookupN(ctx, template, limit)
		x.w.Header().Set("Djinn-Total", strconv.Itoa(total))
		return collect.Map(items, x.forCaller), err
	})
}

func (g *Gateway) item(ctx context.Context, id uuid.UUID) (lookup.Item, error) {
	items, err := g.node.Lookup(ctx, lookup.ByID(id))
	if err != nil {
		return lookup.Item{}, err
	}
	if len(items) == 0 {
		return lookup.Item{}, fault.Errorf(lookup.ErrNoMatch, "no service has the ID %s", id)
	}
	return items[0], nil
}

func (g *Gateway) getService(x *exchange) error {
	id := x.serviceID(x.r.PathValue("id"))
	return answer(x, 0, func(ctx context.Context) (lookup.Item, error) {
		item, err := g.item(ctx, id)
		return x.forCaller(item), err
	})
}

// item reads the body. Its error shows an item, since this is the first thing that people write by hand.
func (x *exchange) item() (item lookup.Item) {
	if x.err != nil {
		return item
	}
	if x.decode(&item); errors.Is(x.err, fault.ErrInvalid) {
		x.err = fmt.Errorf("%w; an item looks like %s", x.err, sampleItem)
	}
	return item
}

func (g *Gateway) putService(x *exchange) error {
	id := x.serviceID(x.r.PathValue("id"))
	item := x.item()
	if item.ID != uuid.Nil && item.ID != id {
		x.fail(fault.Invalidf("the body has the ID %s, but the path has %s", item.ID, id))
	}
	item.ID = id
	return g.register(x, item)
}

// postService gives the same ID to the same first type and name, so that repeating it renews.
func (g *Gateway) postService(x *exchange) error {
	item := x.item()
	switch {
	case item.ID != uuid.Nil:
	case item.Name == "" || len(item.Types) == 0:
		item.ID = uuid.New()
	default:
		item.ID = uuid.NewSHA1(postedIDs, fmt.Appendf(nil, "%s\x00%s", item.Types[0], item.Name))
	}
	return g.register(x, item)
}

func (g *Gateway) register(x *exchange, item lookup.Item) error {
	term := x.term(leasing.Forever)
	ports := x.completeEndpoints(&item)
	return answer(x, 0, func(ctx context.Context) (lookup.Item, error) {
		if err := g.checkNotServers(ctx, item.ID); err != nil {
			return lookup.Item{}, err
		}
		registered, err := g.node.RegisterDetached(ctx, item, term, ports...)
		return x.forCaller(registered), err
	})
}

// completeEndpoints reads an address such as ":8080" or "0.0.0.0:8080" as a port of the caller's machine.
// If that is this machine, the options give the port at each of its addresses.
func (x *exchange) completeEndpoints(item *lookup.Item) (ports []lookup.RegisterOption) {
	var complete []lookup.Endpoint
	for _, endpoint := range item.Endpoints {
		host, portText, _ := net.SplitHostPort(endpoint.Addr)
		port, err := strconv.ParseUint(portText, 10, 16)
		if net.ParseIP(host).IsUnspecified() {
			host = ""
		}
		switch {
		case err != nil || port == 0: // Registering says what is wrong with it.
		case host == "" && x.local:
			ports = append(ports, lookup.Port(endpoint.Protocol, int(port)))
			continue
		case host == "":
			endpoint.Addr = net.JoinHostPort(addrOf(x.r.RemoteAddr).String(), portText)
		case endpoint.IsLoopback() && !x.local:
			x.fail(fault.Invalidf("the endpoint %s would lead to the server's machine, not yours; write :%d for your own address", endpoint.Addr, port))
		}
		complete = append(complete, endpoint)
	}
	item.Endpoints = complete
	return ports
}

func (g *Gateway) deleteService(x *exchange) error {
	id := x.serviceID(x.r.PathValue("id"))
	return x.perform(func(ctx context.Context) error {
		if err := g.checkNotServers(ctx, id); err != nil {
			return err
		}
		return g.node.Deregister(ctx, id)
	})
}

// checkNotServers guards the items by which a server's store, bus and registrar are found. The
// gateway has the server's rights, so a script that cleared every service would take them away.
func (g *Gateway) checkNotServers(ctx context.Context, id uuid.UUID) error {
	items, err := g.node.Lookup(ctx, lookup.ByID(id))
	for _, item := range items {
		if _, hosted := lookup.Attribute[lookup.HostedBy](item); hosted && strings.HasPrefix(item.Types[0], "djinn.") {
			return fault.Errorf(fault.ErrDenied, "%s is a server's own %s, which goes only when that server stops", id, item.Types[0])
		}
	}
	return err
}

func (g *Gateway) watchServices(x *exchange) error {
	template := x.serviceTemplate()
	return g.serveEvents(x, func(ctx context.Context) (iter.Seq2[event, error], error) {
		return func(yield func(event, error) bool) {
			for change, err := range g.caches.watch(ctx, x.query.Encode(), template) {
				change.Item = x.forCaller(change.Item)
				if !yield(event{string(change.Kind), change}, err) {
					return
				}
			}
		}, nil
	})
}

func (g *Gateway) browseTypes(x *exchange) error {
	return browse(x, func(ctx context.Context, template lookup.Template) ([]lookup.Tally, error) {
		return g.node.BrowseTypes(ctx, template, x.query.Get("prefix"))
	})
}

func (g *Gateway) browseAttributes(x *exchange) error { return browse(x, g.node.BrowseAttributes) }

func (g *Gateway) browseValues(x *exchange) error {
	x.required("field")
	return browse(x, func(ctx context.Context, template lookup.Template) ([]lookup.Tally, error) {
		return g.node.BrowseValues(ctx, template, x.query.Get("field"))
	})
}

func browse(x *exchange, tally func(context.Context, lookup.Template) ([]lookup.Tally, error)) error {
	template := x.serviceTemplate()
	return answer(x, 0, func(ctx context.Context) ([]lookup.Tally, error) { return tally(ctx, template) })
}
