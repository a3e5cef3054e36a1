package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// An offer is an item that a session holds, with the sources of its events.
type offer struct {
	*lookup.Registration
	sources map[string]*events.Source[codec.Raw]
	detail  atomic.Pointer[string] // why it will close
}

// close withdraws the item, for the reason that its program gave, or else for this one.
func (o *offer) close(detail string) error { return o.CloseBecause(*cmp.Or(o.detail.Load(), &detail)) }

func offerService(r *Request) (any, error) {
	var described shape.Offer
	r.decodeItem(&described)
	r.fail(checkNames(slices.Concat(described.Methods, described.Events)))
	options := append(r.completeEndpoints(&described.Item), lookup.Lease(r.duration("lease", leasing.DefaultTerm)))
	return answer(r, 0, func(ctx context.Context) (_ Held, err error) {
		o := &offer{sources: map[string]*events.Source[codec.Raw]{}}
		if methods := o.methods(r, described); len(methods) > 0 {
			options = append(options, lookup.Handler(methods))
		}
		if o.Registration, err = r.node.Register(ctx, described.Item, options...); err != nil {
			o.closeSources()
			return Held{}, err
		}
		release := func(context.Context) error { return o.close("") }
		abandon := func(context.Context) error { return o.close("its program ended without closing it") }
		held := r.session.keep(o.ID().String(), hold{value: o, done: o.Done(), err: o.Err, release: release, abandon: abandon}, o.Item())
		return Held{held.Shown, func(ctx context.Context) error {
			defer o.closeSources()
			return held.Keep(ctx)
		}}, nil
	})
}

func checkNames(infos []remote.MethodInfo) error {
	seen := map[string]bool{}
	for _, info := range infos {
		if info.Name == "" || strings.Contains(info.Name, "/") || seen[info.Name] {
			return fault.Invalidf("%q cannot name a method or events: each needs a name of its own, with no slash", info.Name)
		}
		seen[info.Name] = true
	}
	return nil
}

// methods opens the sources, and returns all that the item answers.
func (o *offer) methods(r *Request, described shape.Offer) remote.Methods {
	methods := remote.Methods{}
	for _, info := range described.Methods {
		methods[info.Name] = r.session.forward(r.Context, info).Shapes(info.Arg, info.Result).Doc(info.Doc)
	}
	for _, info := range described.Events {
		o.sources[info.Name] = events.NewSource[codec.Raw](info.Name)
		maps.Copy(methods, o.sources[info.Name].Methods())
		methods[info.Name] = methods[info.Name].Shapes("", cmp.Or(info.Result, "any")).Doc(cmp.Or(info.Doc, "events"))
	}
	return methods
}

func (o *offer) closeSources() {
	for _, source := range o.sources {
		source.Close()
	}
}

func (r *Request) offer() *offer {
	o, err := heldOr(r, r.required("id"), func(id string) (*offer, error) {
		return nil, fault.Errorf(lookup.ErrNoMatch, "this program offers no service with the ID %q", id)
	})
	r.fail(err)
	return o
}

// updateService replaces the members that the body has.
func updateService(r *Request) (any, error) {
	var change struct {
		Name       *string        `json:"name"`
		Attributes *[]tuple.Tuple `json:"attributes"`
	}
	r.decode(&change)
	o := r.offer()
	return answer(r, 0, func(ctx context.Context) (lookup.Item, error) {
		err := o.Update(ctx, func(item *lookup.Item) {
			item.Name, item.Attributes = *cmp.Or(change.Name, &item.Name), *cmp.Or(change.Attributes, &item.Attributes)
		})
		return o.Item(), err
	})
}

func explainService(r *Request) (any, error) {
	o, detail := r.offer(), r.required("detail")
	if r.err == nil {
		o.detail.Store(&detail)
	}
	return nil, r.err
}

func emitEvent(r *Request) (any, error) {
	o, name, value := r.offer(), r.required("events"), r.argument()
	if r.err != nil {
		return nil, r.err
	}
	if o.sources[name] == nil {
		return nil, fault.Invalidf("the service was offered with no events called %q", name)
	}
	return nil, o.sources[name].Emit(value)
}
