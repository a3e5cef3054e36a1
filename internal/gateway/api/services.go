package api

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
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

const sampleItem = `{"types":["printer"],"name":"hp-3","endpoints":[{"protocol":"tcp","addr":":631"}],` +
	`"attributes":[{"type":"Attr","fields":{"ppm":30}}]}`

func (r *Request) serviceTemplate() lookup.Template {
	template := lookup.Type(r.Params["type"]...).Where(r.Params["where"]...)
	if r.Params.Has("id") {
		template = template.WithID(r.serviceID())
	}
	r.fail(template.Err())
	return template
}

// ParseServiceID reads a service's ID from a request.
func ParseServiceID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil || id == uuid.Nil {
		return id, fault.Invalidf("%q is no service ID, which is a UUID; POST /v1/services chooses one", text)
	}
	return id, nil
}

func (r *Request) serviceID() uuid.UUID {
	id, err := ParseServiceID(r.Params.Get("id"))
	r.fail(err)
	return id
}

// forCaller keeps loopback addresses from a caller on another machine, where they would lead astray.
func (r *Request) forCaller(item lookup.Item) lookup.Item {
	if !r.Local {
		item.Endpoints = slices.DeleteFunc(slices.Clone(item.Endpoints), lookup.Endpoint.IsLoopback)
	}
	return item
}

// A Listing is the result of listServices. As JSON it is its items alone.
type Listing struct {
	Items []lookup.Item
	// Total also counts the matches past the limit.
	Total int
	// Hint says that a plain comparison misjudges a version.
	Hint string
}

// MarshalJSON implements [json.Marshaler].
func (l Listing) MarshalJSON() ([]byte, error) { return shape.Line(l.Items) }

func listServices(r *Request) (any, error) {
	listing, err := r.Services()
	if err == nil {
		listing.Hint = r.lookupHint(r.serviceTemplate())
	}
	return listing, err
}

// Services looks up the items that the request describes.
func (r *Request) Services() (Listing, error) {
	template, limit, wait := r.serviceTemplate(), r.count("limit", math.MaxInt32, 1, math.MaxInt32), r.waitTime("wait")
	if least := r.count("least", 1, 1, math.MaxInt32); wait > 0 && r.err == nil {
		ctx, cancel := r.within(wait)
		defer cancel()
		// The lookup below reports whatever ended the wait.
		if _, _ = r.node.Await(ctx, template, least); r.flag("free") {
			r.awaitFree(ctx, template, least)
		}
	}
	lookUp := r.node.LookupN
	if r.flag("free") {
		lookUp = r.lookUpFree
	}
	return answer(r, 0, func(ctx context.Context) (Listing, error) {
		items, total, err := lookUp(ctx, template, limit)
		return Listing{Items: collect.Map(items, r.forCaller), Total: total}, err
	})
}

func (r *Request) item(ctx context.Context, id uuid.UUID) (lookup.Item, error) {
	items, err := r.node.Lookup(ctx, lookup.ByID(id))
	if err != nil {
		return lookup.Item{}, err
	}
	if len(items) == 0 {
		return lookup.Item{}, fault.Errorf(lookup.ErrNoMatch, "no service has the ID %s", id)
	}
	return items[0], nil
}

func getService(r *Request) (any, error) {
	id := r.serviceID()
	return answer(r, 0, func(ctx context.Context) (lookup.Item, error) {
		item, err := r.item(ctx, id)
		return r.forCaller(item), err
	})
}

// decodeItem reads the body. Its error shows an item, since this is the first thing that people write by hand.
func (r *Request) decodeItem(item any) {
	if r.err != nil {
		return
	}
	if r.decode(item); errors.Is(r.err, fault.ErrInvalid) {
		r.err = fmt.Errorf("%w; an item looks like %s", r.err, sampleItem)
	}
}

func putService(r *Request) (any, error) {
	id := r.serviceID()
	var item lookup.Item
	r.decodeItem(&item)
	if item.ID != uuid.Nil && item.ID != id {
		r.fail(fault.Invalidf("the body has the ID %s, but the path has %s", item.ID, id))
	}
	item.ID = id
	return r.register(item)
}

// postService gives the same ID to the same first type and name, so that repeating it renews.
func postService(r *Request) (any, error) {
	var item lookup.Item
	r.decodeItem(&item)
	switch {
	case item.ID != uuid.Nil, r.session != nil: // A session's node derives IDs from its own state.
	case item.Name == "" || len(item.Types) == 0:
		item.ID = uuid.New()
	default:
		return r.registerByName(item)
	}
	return r.register(item)
}

// registerByName lets a host with a lease turn to this server when another one has its ID, or had it and is gone.
func (r *Request) registerByName(item lookup.Item) (any, error) {
	term := r.term(leasing.Forever)
	if r.err != nil {
		return nil, r.err
	}
	item.ID = r.posters.choose(item, r.host(), term, false, time.Now())
	registered, err := r.register(item)
	if term == leasing.Forever || !fault.IsAny(err, fault.ErrDenied, lookup.ErrNoRegistrar) {
		return registered, err
	}
	item.ID = r.posters.choose(item, r.host(), term, true, time.Now())
	return r.register(item)
}

func (r *Request) register(item lookup.Item) (any, error) {
	term := r.term(leasing.Forever)
	ports := r.completeEndpoints(&item)
	return answer(r, 0, func(ctx context.Context) (lookup.Item, error) {
		if err := r.checkNotServers(ctx, item.ID); err != nil {
			return lookup.Item{}, err
		}
		registered, err := r.node.RegisterDetached(ctx, item, term, ports...)
		return r.forCaller(registered), err
	})
}

// completeEndpoints reads an address such as ":8080" or "0.0.0.0:8080" as a port of the caller's machine.
// If that is this machine, the options give the port at each of its addresses.
func (r *Request) completeEndpoints(item *lookup.Item) (ports []lookup.RegisterOption) {
	var complete []lookup.Endpoint
	for _, endpoint := range item.Endpoints {
		host, portText, _ := net.SplitHostPort(endpoint.Addr)
		port, err := strconv.ParseUint(portText, 10, 16)
		if net.ParseIP(host).IsUnspecified() {
			host = ""
		}
		switch {
		case err != nil || port == 0: // Registering says what is wrong with it.
		case host == "" && r.Local:
			ports = append(ports, lookup.Port(endpoint.Protocol, int(port)))
			continue
		case host == "":
			endpoint.Addr = net.JoinHostPort(r.Addr.String(), portText)
		case endpoint.IsLoopback() && !r.Local:
			r.fail(fault.Invalidf("the endpoint %s would lead to the server's machine, not yours; write :%d for your own address", endpoint.Addr, port))
		}
		complete = append(complete, endpoint)
	}
	item.Endpoints = complete
	return ports
}

func deleteService(r *Request) (any, error) {
	id := r.serviceID()
	return r.perform(func(ctx context.Context) error {
		if err := r.checkNotServers(ctx, id); err != nil {
			return err
		}
		return r.node.Deregister(r.asCaller(ctx), id)
	})
}

// checkNotServers guards the items by which a server's store, bus and registrar are found. The
// gateway has the server's rights, so a script that cleared every service would take them away.
func (r *Request) checkNotServers(ctx context.Context, id uuid.UUID) error {
	if r.session != nil {
		return nil // It has only its caller's rights.
	}
	items, err := r.node.Lookup(ctx, lookup.ByID(id))
	for _, item := range items {
		if _, hosted := lookup.Attribute[lookup.HostedBy](item); hosted && strings.HasPrefix(item.Types[0], "djinn.") {
			return fault.Errorf(fault.ErrDenied, "%s is a server's own %s, which goes only when that server stops", id, item.Types[0])
		}
	}
	return err
}

func watchServices(r *Request) (any, error) {
	template := r.serviceTemplate()
	if r.session != nil {
		r.lookupHint(template)
	}
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		return func(yield func(Event, error) bool) {
			for change, err := range r.caches.watch(ctx, r.Params.Encode(), template) {
				change.Item = r.forCaller(change.Item)
				if !yield(Event{string(change.Kind), change}, err) {
					return
				}
			}
		}, nil
	})
}

func browseTypes(r *Request) (any, error) {
	return browse(r, func(ctx context.Context, template lookup.Template) ([]lookup.Tally, error) {
		return r.node.BrowseTypes(ctx, template, r.Params.Get("prefix"))
	})
}

func browseAttributes(r *Request) (any, error) { return browse(r, r.node.BrowseAttributes) }

func browseValues(r *Request) (any, error) {
	r.required("field")
	return browse(r, func(ctx context.Context, template lookup.Template) ([]lookup.Tally, error) {
		return r.node.BrowseValues(ctx, template, r.Params.Get("field"))
	})
}

func browse(r *Request, tally func(context.Context, lookup.Template) ([]lookup.Tally, error)) (any, error) {
	template := r.serviceTemplate()
	return answer(r, 0, func(ctx context.Context) ([]lookup.Tally, error) { return tally(ctx, template) })
}
