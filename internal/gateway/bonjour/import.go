package bonjour

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/lookup"
)

// retakeWait is the pause before an item that has gone is registered again. It lets
// this gateway notice the goodbye for which another has just removed the item.
const retakeWait = 2 * time.Second

// owner is the same at every gateway, so that one can replace another's item in place.
var owner = statedir.Public(itemType)

// A device is an instance to import. One gateway holds its item, and the others stand by.
type device struct {
	item         lookup.Item
	registration *join.Registration // nil while standing by
	// yielded is set from losing the item until its holder is seen in reach. Without it,
	// two gateways that cannot reach each other would take turns at a third registrar.
	yielded bool
	// wasHeld and retakeAt put retakeWait between the item's going and its return.
	wasHeld  bool
	retakeAt time.Time
}

// An importer keeps items in step with the instances on the LAN.
type importer struct {
	warner
	self    uuid.UUID
	browser *multiBrowser
	joiner  *join.Joiner
	held    *lookup.Cache // the items of every gateway
	ended   wake.Signal
	devices map[uuid.UUID]*device
	// waiting holds the instances that are past the limit.
	waiting map[uuid.UUID]bool
}

func runImports(ctx context.Context, client *lookup.Client, endpoint *dnssd.Endpoint, self uuid.UUID, types []serviceType) (err error) {
	m := &importer{
		warner: newWarner(client.Logger()), self: self, ended: wake.NewSignal(),
		devices: map[uuid.UUID]*device{}, waiting: map[uuid.UUID]bool{},
	}
	if m.held, err = client.NewCache(importedItems); err != nil {
		return err
	}
	defer m.held.Close()
	if err := m.held.Synced(ctx); err != nil {
		return err
	}
	if m.browser, err = startMultiBrowser(ctx, endpoint, types, m.warner); err != nil {
		return err
	}
	defer m.browser.close()
	m.joiner = join.New(ctx, client.Finder(), join.Options{Logger: client.Logger()})
	defer m.joiner.Close()
	for {
		heldChanged := m.held.Changed()
		registrars, reachChanged := client.Finder().Current()
		var retry <-chan time.Time
		if !m.hold(time.Now(), registrars) {
			retry = time.After(pace)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-m.browser.reports:
			m.follow(m.browser.apply(ctx, r))
		case <-heldChanged:
		case <-reachChanged:
		case <-m.ended:
		case <-retry:
		}
	}
}

// follow brings the devices with these IDs up to date.
func (m *importer) follow(touched map[uuid.UUID]bool) {
	for id, goodbye := range touched {
		in, ok := m.browser.instance(id)
		switch d := m.devices[id]; {
		case !ok || isExport(in):
			m.forget(id, goodbye)
		case d == nil:
			m.waiting[id] = true
		default:
			m.describe(d, in)
		}
	}
	for id := range m.waiting {
		if len(m.devices) >= maxImports {
			m.warn("some DNS-SD instances are not imported", "error", fault.Limit("imported items", len(m.devices)+len(m.waiting), maxImports))
			return
		}
		delete(m.waiting, id)
		in, _ := m.browser.instance(id)
		m.devices[id] = &device{}
		m.describe(m.devices[id], in)
	}
}

func (m *importer) describe(d *device, in dnssd.Instance) {
	d.item = itemOf(in, m.self)
	err := d.item.Validate()
	if err == nil && d.registration != nil && d.registration.Err() == nil {
		err = d.registration.Set(catalog.Item(d.item))
	}
	if err != nil && !errors.Is(err, lookup.ErrSuperseded) {
		m.warn("a DNS-SD instance is not imported", "name", d.item.Name, "error", err)
		m.forget(d.item.ID, false)
	}
}

func (m *importer) forget(id uuid.UUID, goodbye bool) {
	switch d := m.devices[id]; {
	case d == nil || d.registration == nil:
	case goodbye:
		d.registration.Drop()
	default:
		d.registration.Expire()
	}
	delete(m.devices, id)
	delete(m.waiting, id)
}

// hold registers the devices that no other gateway in reach holds. It reports false if some have to wait.
func (m *importer) hold(now time.Time, registrars []discovery.Registrar) (done bool) {
	done = true
	for id, d := range m.devices {
		if d.registration != nil {
			cause := d.registration.Err()
			if cause == nil {
				continue
			}
			d.registration, d.wasHeld, d.yielded = nil, true, true
			if !errors.Is(cause, lookup.ErrSuperseded) {
				m.warn("an imported item was refused or removed, and will be registered again", "name", d.item.Name, "error", cause)
			}
		}
		if shown, ok := m.held.Get(id); ok {
			holder := gatewayOf(shown)
			inReach := holder != m.self.String() &&
				slices.ContainsFunc(registrars, func(r discovery.Registrar) bool { return r.ID.String() == holder })
			d.wasHeld, d.retakeAt, d.yielded = true, time.Time{}, d.yielded && !inReach
			if inReach || d.yielded {
				continue
			}
		} else if d.wasHeld {
			d.wasHeld, d.retakeAt = false, now.Add(retakeWait)
		}
		if now.Before(d.retakeAt) {
			done = false
			continue
		}
		m.register(d)
	}
	return done
}

func (m *importer) register(d *device) {
	var err error
	d.registration, err = m.joiner.Add(join.Config{
		Record: catalog.Record{Item: catalog.Item(d.item)}, Owner: owner, OnEnd: func(error) { m.ended.Notify() },
	})
	if err != nil {
		m.warn("a DNS-SD instance is not imported", "name", d.item.Name, "error", err)
		m.forget(d.item.ID, false)
	}
}
