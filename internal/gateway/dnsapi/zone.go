package dnsapi

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/lookup"
)

// A zone holds items under the keys of their names.
type zone struct {
	// exports reports whether a service type is shown.
	exports  func(serviceType string) bool
	services map[uuid.UUID]*service
	nodes    map[string]*node
}

// A service is an item as DNS shows it.
type service struct {
	item    lookup.Item
	targets []target
	keys    []string
}

// A node is a name that exists. One with no services has names beneath it.
type node struct {
	services map[*service]struct{}
	// uses counts the services at and beneath the node.
	uses int
}

func newZone(exports func(string) bool) *zone {
	return &zone{exports: exports, services: map[uuid.UUID]*service{}, nodes: map[string]*node{}}
}

func (z *zone) put(item lookup.Item) {
	z.remove(item.ID)
	svc := &service{item: item, targets: targetsOf(item), keys: z.keysOf(item)}
	if len(svc.keys) == 0 {
		return
	}
	z.services[item.ID] = svc
	for _, key := range svc.keys {
		for name := range upwards(key) {
			if z.nodes[name] == nil {
				z.nodes[name] = &node{services: map[*service]struct{}{}}
			}
			z.nodes[name].uses++
		}
		z.nodes[key].services[svc] = struct{}{}
	}
}

func (z *zone) remove(id uuid.UUID) {
	svc := z.services[id]
	if svc == nil {
		return
	}
	delete(z.services, id)
	for _, key := range svc.keys {
		delete(z.nodes[key].services, svc)
		for name := range upwards(key) {
			if z.nodes[name].uses--; z.nodes[name].uses == 0 {
				delete(z.nodes, name)
			}
		}
	}
}

// keysOf lists TYPE and NAME.TYPE for each exported type and its supertypes.
func (z *zone) keysOf(item lookup.Item) []string {
	var keys []string
	name := keyOf(item.Name)
	for _, serviceType := range item.Types {
		if !z.exports(serviceType) {
			continue
		}
		parts := strings.Split(serviceType, "/")
		for i := range parts {
			key := keyOf(strings.Join(parts[:i+1], "/"))
			if key != "" {
				keys = append(keys, key)
			}
			if key != "" && name != "" {
				keys = append(keys, name+"."+key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// upwards yields "a.b.c", "b.c" and "c".
func upwards(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key != "" && yield(key) {
			_, key, _ = strings.Cut(key, ".")
		}
	}
}

// find returns the services at a key, in no fixed order, or nil if there is no
// such name. PORT.ID gives the item with its targets at that port alone.
func (z *zone) find(key string) iter.Seq[*service] {
	if svc := z.byID(key); svc != nil {
		return slices.Values([]*service{svc})
	}
	port, id, _ := strings.Cut(key, ".")
	if svc := z.byID(id); svc != nil {
		narrowed := &service{item: svc.item}
		for _, t := range svc.targets {
			if strconv.Itoa(int(t.port)) == port {
				narrowed.targets = append(narrowed.targets, t)
			}
		}
		if narrowed.targets != nil {
			return slices.Values([]*service{narrowed})
		}
	}
	if n := z.nodes[key]; n != nil {
		return maps.Keys(n.services)
	}
	return nil
}

func (z *zone) byID(text string) *service {
	id, err := uuid.Parse(text)
	if err != nil {
		return nil
	}
	return z.services[id]
}
