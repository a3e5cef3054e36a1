package dnsapi

import (
	"iter"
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
	// names holds the targets that each of its keys leads to.
	names map[string][]target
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
	svc := &service{item: item, targets: targetsOf(item)}
	if svc.names = z.namesOf(svc); len(svc.names) == 0 {
		return
	}
	z.services[item.ID] = svc
	for key := range svc.names {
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
	for key := range svc.names {
		delete(z.nodes[key].services, svc)
		for name := range upwards(key) {
			if z.nodes[name].uses--; z.nodes[name].uses == 0 {
				delete(z.nodes, name)
			}
		}
	}
}

// namesOf lists TYPE and NAME.TYPE for each exported type and its supertypes. A type also
// has the spellings of RFC 2782, _TYPE._tcp and _TYPE._udp, for the targets of that transport.
func (z *zone) namesOf(svc *service) map[string][]target {
	types := map[string][]target{}
	for _, serviceType := range svc.item.Types {
		if !z.exports(serviceType) {
			continue
		}
		parts := strings.Split(serviceType, "/")
		for i := range parts {
			if key := keyOf(strings.Join(parts[:i+1], "/")); key != "" {
				types[key] = svc.targets
			}
		}
	}
	names, name := map[string][]target{}, keyOf(svc.item.Name)
	add := func(key string, targets []target) {
		if names[key] = targets; name != "" {
			names[name+"."+key] = targets
		}
	}
	for key := range types {
		if strings.Contains(key, "._tcp") || strings.Contains(key, "._udp") {
			continue // a DNS-SD type, which has that form already
		}
		label := "_" + strings.TrimPrefix(strings.ReplaceAll(key, ".", "-"), "_")
		for _, transport := range transports {
			if targets := only(svc.targets, func(t target) bool { return t.transport() == transport }); len(targets) > 0 {
				add(label+"."+transport, targets)
			}
		}
	}
	for key, targets := range types {
		add(key, targets)
	}
	return names
}

var transports = []string{"_tcp", "_udp"}

// upwards yields "a.b.c", "b.c" and "c".
func upwards(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key != "" && yield(key) {
			_, key, _ = strings.Cut(key, ".")
		}
	}
}

// A listing yields items with their targets, in no fixed order.
type listing = iter.Seq2[lookup.Item, []target]

// find returns what is at a key, or nil if there is no such name.
func (z *zone) find(key string) listing {
	if found := z.findName(key); found != nil {
		return found
	}
	first, rest, _ := strings.Cut(key, ".")
	transport, name, _ := strings.Cut(rest, ".")
	switch protocol, underscored := strings.CutPrefix(first, "_"); {
	case z.byID(rest) != nil && !underscored: // PORT.ID
		return narrow(z.findName(rest), func(targets []target) []target {
			return only(targets, func(t target) bool { return strconv.Itoa(int(t.port)) == first })
		})
	case slices.Contains(transports, first) && z.findName(rest) != nil:
		return func(func(lookup.Item, []target) bool) {} // It has names beneath it (RFC 8020).
	case underscored && slices.Contains(transports, transport): // _PROTOCOL._tcp.NAME
		return narrow(z.findName(name), func(targets []target) []target {
			if named := only(targets, func(t target) bool { return t.protocol == protocol && t.transport() == transport }); len(named) > 0 {
				return named
			}
			return only(targets, func(t target) bool { return "_"+t.protocol == transport })
		})
	}
	return nil
}

// findName is find for an ID, or a key of some service.
func (z *zone) findName(key string) listing {
	if svc := z.byID(key); svc != nil {
		return func(yield func(lookup.Item, []target) bool) { yield(svc.item, svc.targets) }
	}
	n := z.nodes[key]
	if n == nil {
		return nil
	}
	return func(yield func(lookup.Item, []target) bool) {
		for svc := range n.services {
			if !yield(svc.item, svc.names[key]) {
				return
			}
		}
	}
}

// narrow keeps the targets that pick returns, and the items that have any. With none it returns nil.
func narrow(all listing, pick func([]target) []target) listing {
	if all == nil {
		return nil
	}
	narrowed := func(yield func(lookup.Item, []target) bool) {
		for item, targets := range all {
			if targets = pick(targets); len(targets) > 0 && !yield(item, targets) {
				return
			}
		}
	}
	for range narrowed {
		return narrowed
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
