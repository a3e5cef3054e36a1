package lookup

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
)

// A Proxy is one registrar on one connection, with nothing done on the caller's
// behalf: no renewing, merging or reconnecting. It owns the items that it registers.
type Proxy struct {
	route remote.Route
	owner catalog.Token
}

// NewProxy returns a proxy for a registrar that a Finder has found.
func NewProxy(registrar discovery.Registrar) *Proxy {
	return &Proxy{route: routeTo(registrar), owner: statedir.Ephemeral().Owner(registrar.ID, uuid.Nil)}
}

// Register holds an item for term, in place of any that has its ID. If it has
// none, the registrar makes one. A replaced item's lease ends.
func (p *Proxy) Register(ctx context.Context, item Item, term time.Duration) (uuid.UUID, leasing.Lease, error) {
	record := catalog.Record{Item: catalog.Item(item), Stamp: catalog.Stamp{Nonce: rand.Uint64()}}
	encoded, err := record.Encode()
	if err != nil {
		return uuid.Nil, leasing.Lease{}, err
	}
	request := catalog.Registration{Record: encoded, Owner: p.owner, Host: network.From(ctx).Hostname(), Term: term}
	grants, err := remote.Call[[1]catalog.Grant](ctx, p.route, catalog.MethodRegister, []catalog.Registration{request})
	if err == nil {
		err = grants[0].Err()
	}
	if err != nil {
		return uuid.Nil, leasing.Lease{}, err
	}
	if item.ID == uuid.Nil {
		item.ID = grants[0].ID
	}
	return item.ID, grants[0].Lease, nil
}

// Leases returns the means to renew and cancel what Register granted.
func (p *Proxy) Leases() leasing.Client { return leasing.Client{Target: p.route} }

// Edit changes the attributes of the item held under a lease.
func (p *Proxy) Edit(ctx context.Context, lease leasing.ID, edit Edit) error {
	_, err := remote.Call[struct{}](ctx, p.route, catalog.MethodEdit, catalog.EditRequest{Lease: lease, Edit: edit.edit})
	return err
}

// Lookup returns up to n of the matching items, and how many there are.
func (p *Proxy) Lookup(ctx context.Context, template Template, n int) (items []Item, total int, err error) {
	search, err := newSearch(template, n)
	if err != nil {
		return nil, 0, err
	}
	found, err := searchAt(ctx, p.route, search, func() {})
	return itemsOf(found.Records), found.Total, err
}

// A Transition says how a change moved an item with respect to a template. Join them with |.
type Transition int

// The transitions, with Jini's values.
const (
	MatchNoMatch Transition = catalog.MatchNoMatch
	NoMatchMatch Transition = catalog.NoMatchMatch
	MatchMatch   Transition = catalog.MatchMatch
)

// A Notification is one transition.
type Notification struct {
	Transition Transition
	ID         uuid.UUID
	// Item is the new state, or nil if the item was deleted.
	Item *Item
}

// Notifications is a leased subscription to transitions.
type Notifications struct {
	subscription *events.Subscription[catalog.Notification[*catalog.Record]]
}

// Notify subscribes to transitions from now on. Nothing is replayed for the items
// that are there; [Client.Watch] does that.
func (p *Proxy) Notify(ctx context.Context, template Template, transitions Transition, options ...events.Option) (*Notifications, error) {
	if template.err != nil {
		return nil, template.err
	}
	if transitions == 0 {
		return nil, fault.Invalidf("no transitions were asked for")
	}
	options = append([]events.Option{events.Filter(catalog.NotifyFilter{Query: template.query, Transitions: int(transitions)})}, options...)
	subscription, err := events.Subscribe[catalog.Notification[*catalog.Record]](ctx, p.route, catalog.EventsNotify, options...)
	if err != nil {
		return nil, err
	}
	return &Notifications{subscription}, nil
}

// Events yields notifications as [events.Subscription.Events] does.
func (n *Notifications) Events(ctx context.Context) iter.Seq2[events.Event[Notification], error] {
	return func(yield func(events.Event[Notification], error) bool) {
		for e, err := range n.subscription.Events(ctx) {
			value := Notification{Transition: Transition(e.Value.Transition), ID: e.Value.ID}
			if e.Value.Record != nil {
				value.Item = (*Item)(&e.Value.Record.Item)
			}
			if !yield(events.Event[Notification]{Source: e.Source, ID: e.ID, Seq: e.Seq, Handback: e.Handback, Value: value}, err) {
				return
			}
		}
	}
}

// Close ends the subscription.
func (n *Notifications) Close() error { return n.subscription.Close() }
