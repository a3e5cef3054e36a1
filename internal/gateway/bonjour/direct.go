package bonjour

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// Multicast DNS never says "that is all". The first wait covers one question and its
// answers. The second covers the next, for responders that had just spoken and kept silent.
// The third ends a search in which answers keep coming.
const (
	shortListen = 600 * time.Millisecond
	longListen  = 1500 * time.Millisecond
	lastListen  = 3 * time.Second
)

// typeIn returns the DNS-SD type that a template asks for.
func typeIn(template lookup.Template) (serviceType, error) {
	if types := template.Types(); len(types) == 1 {
		return parseType(types[0])
	}
	return serviceType{}, fault.Invalidf("%v does not ask for one DNS-SD type", template)
}

// CanBrowse reports whether a template asks for a DNS-SD type.
func CanBrowse(template lookup.Template) bool {
	_, err := typeIn(template)
	return err == nil
}

// Imported reports whether a gateway that is found before ctx ends imports what template asks for.
func Imported(ctx context.Context, client *lookup.Client, template lookup.Template) bool {
	t, err := typeIn(template)
	if err != nil || template.Types()[0] != t.String() {
		return false
	}
	imports := func(t serviceType) lookup.Template {
		return lookup.Type(itemType).And(tuple.Compare("imports", tuple.Equal, t.String()))
	}
	gateways, _ := client.Lookup(ctx, lookup.Type(itemType)) // With no answer, nobody is known to.
	return slices.ContainsFunc(gateways, func(gateway lookup.Item) bool {
		return imports(t).Matches(gateway) || imports(everyType).Matches(gateway) && t.subtype == "" && !isOwn(t.base)
	})
}

// Direct finds the instances of a DNS-SD type on the client's interfaces, and needs
// no registrar. It adds the items of that type at any that are in reach.
// Its methods are those of [lookup.Client], for templates that pass [CanBrowse].
type Direct struct {
	Client *lookup.Client
	// Refused, if set, is called when a result lacks the registrars' items because they refused this host.
	Refused func()
}

// Lookup listens briefly, and returns what matches.
func (d Direct) Lookup(ctx context.Context, template lookup.Template) ([]lookup.Item, error) {
	return d.Await(ctx, template, 0)
}

// Await is Lookup that listens on until at least n items match.
// If ctx ends first, it returns those that there are and ctx's error.
func (d Direct) Await(ctx context.Context, template lookup.Template, n int) (items []lookup.Item, err error) {
	err = d.browse(ctx, template, func(v view) bool {
		items = v.matching()
		return !v.settled || len(items) < n
	})
	if len(items) == 0 {
		return nil, cmp.Or(d.refusal(ctx), err)
	}
	d.tellRefusal(ctx)
	return items, err
}

func (d Direct) tellRefusal(ctx context.Context) {
	if d.Refused != nil && d.refusal(ctx) != nil {
		d.Refused()
	}
}

// refusal returns why the only registrars heard would not talk to this host, if they would not.
// They may hold what was not found.
func (d Direct) refusal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	if _, err := d.Client.Finder().Await(ctx); errors.Is(err, remote.ErrDenied) {
		return err
	}
	return nil
}

// Watch yields what matches as Added, then Synced, and then the changes.
func (d Direct) Watch(ctx context.Context, template lookup.Template) iter.Seq2[lookup.Event, error] {
	return func(yield func(lookup.Event, error) bool) {
		var last view
		err := d.browse(ctx, template, func(v view) bool {
			if v.settled && !last.settled {
				d.tellRefusal(ctx)
			}
			events := v.since(last)
			last = v
			return !slices.ContainsFunc(events, func(event lookup.Event) bool {
				event.Time = time.Now().UTC()
				return !yield(event, nil)
			})
		})
		if err != nil {
			yield(lookup.Event{}, err)
		}
	}
}

// browse passes each new view to more, until that returns false.
func (d Direct) browse(ctx context.Context, template lookup.Template, more func(view) bool) error {
	t, err := typeIn(template)
	if err != nil {
		return err
	}
	template = lookup.Type(t.String()).And(template.Conditions()...).WithID(template.ID())
	registered, err := d.Client.NewCache(lookup.Type(t.String()))
	if err != nil {
		return err
	}
	defer registered.Close()
	ctx = d.Client.Context(ctx)
	links, err := network.Watch(ctx, d.Client.Interfaces())
	if err != nil {
		return err
	}
	defer links.Close()
	endpoint, err := dnssd.Open(ctx, dnssd.Config{Interfaces: d.Client.Interfaces(), Logger: d.Client.Logger()})
	if err != nil {
		return err
	}
	defer endpoint.Close()
	s, err := startMultiBrowser(ctx, endpoint, []serviceType{t}, newWarner(d.Client.Logger()))
	if err != nil {
		return err
	}
	defer s.close()

	v, typeBrowser, start := view{template: template}, s.byType[t], time.Now()
	var wasComplete, arriving bool
	check := time.After(shortListen - 2*pace)
	for {
		changed := registered.Changed()
		local, _ := links.Current()
		v.fill(typeBrowser.found, registered.Lookup(lookup.Template{}), local)
		if !more(v) {
			return nil
		}
		v.goodbyes = nil
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-s.reports:
			v.goodbyes, arriving = s.apply(ctx, r), true
		case <-changed:
		case <-check:
			// Two checks in a row leave time for the last report to arrive.
			complete := len(typeBrowser.found) > 0 && typeBrowser.browser.Complete()
			spent := time.Since(start)
			if v.settled = complete && wasComplete || spent >= longListen && !arriving || spent >= lastListen; v.settled {
				continue
			}
			gap := 2 * pace
			if spent < longListen {
				gap = min(gap, longListen-spent)
			}
			wasComplete, arriving, check = complete, false, time.After(gap)
		}
	}
}
