package reserve

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
)

// devices follows the items that a request could get. It follows their whole types, so that
// a reserved device that merely stops meeting a condition is not taken to have gone.
type devices struct {
	templates []lookup.Template
	caches    []*lookup.Cache // one for each template; some may be the same
	changed   wake.Signal
	stop      context.CancelFunc
	watching  sync.WaitGroup

	mu       sync.Mutex
	reserved []lookup.Item
	gone     chan error // gets the first departure among the reserved
}

// watchDevices returns once it knows what there is. Ctx bounds only that.
func watchDevices(ctx context.Context, node *djinn.Node, templates []lookup.Template) (_ *devices, err error) {
	if len(templates) == 0 {
		return nil, fault.Invalidf("ask for at least one device")
	} else if len(templates) > wire.MaxWants {
		return nil, fault.Limit("devices in one reservation", len(templates), wire.MaxWants)
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	d := &devices{templates: templates, changed: wake.NewSignal(), stop: stop, gone: make(chan error, 1)}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	byKind, begun := map[string]*lookup.Cache{}, make(chan struct{}, len(templates))
	for _, template := range templates {
		if err := template.Err(); err != nil {
			return nil, err
		}
		kind := lookup.Type(template.Types()...).WithID(template.ID())
		cache := byKind[kind.String()]
		if cache == nil {
			if cache, err = node.NewCache(kind); err != nil {
				return nil, err
			}
			byKind[kind.String()] = cache
			d.watching.Go(func() { d.watch(watching, cache, begun) })
		}
		d.caches = append(d.caches, cache)
	}
	for _, cache := range d.caches {
		if err := cache.Synced(ctx); err != nil {
			return nil, err
		}
	}
	for range byKind {
		<-begun
	}
	return d, nil
}

// watch sends on begun once it can miss no change.
func (d *devices) watch(ctx context.Context, cache *lookup.Cache, begun chan<- struct{}) {
	defer cache.Close()
	begin := sync.OnceFunc(func() { begun <- struct{}{} })
	defer begin()
	for event := range cache.Watch(ctx) {
		begin()
		d.mu.Lock()
		isReserved := slices.ContainsFunc(d.reserved, func(item lookup.Item) bool { return item.ID == event.ID })
		if event.Kind == lookup.Removed && isReserved && len(d.gone) == 0 {
			d.gone <- wire.Gone(event.Item.Name, string(event.Reason), event.Detail)
		}
		d.mu.Unlock()
		d.changed.Notify()
	}
}

func (d *devices) close() {
	d.stop()
	d.watching.Wait()
}

func (d *devices) wants() []wire.Want {
	wants := make([]wire.Want, len(d.templates))
	for i, template := range d.templates {
		wants[i].Text = template.String()
		named := len(template.Types()) > 0 || template.ID() != uuid.Nil
		for _, item := range d.caches[i].Lookup(template) {
			if named || !strings.HasPrefix(item.Types[0], "djinn.") {
				wants[i].Candidates = append(wants[i].Candidates, wire.Device{ID: item.ID, Name: item.Name})
			}
		}
	}
	return wants
}

// granted returns the items that the store has granted, and from then on reports
// their departure. It returns nil if one no longer matches its template.
func (d *devices) granted(rows []wire.LockInfo) (items []lookup.Item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, row := range rows {
		item, there := d.caches[i].Get(row.Device)
		if !there || !d.templates[i].Matches(item) {
			return nil
		}
		items = append(items, item)
	}
	d.reserved = slices.Clone(items)
	return items
}
