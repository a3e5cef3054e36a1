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
	exports func(serviceType string) bool
	entries map[uuid.UUID]*entry
	nodes   map[string]*node
}

// An entry is an item as DNS shows it.
type entry struct {
	item    lookup.Item
	targets []target
	keys    []string
}

// A node is a name that exists. One with no entries has names beneath it.
type node struct {
	entries map[*entry]struct{}
	// uses counts the entries at and beneath the node.
	uses int
}

func newZone(exports func(string) bool) *zone {
	return &zone{exports: exports, entries: map[uuid.UUID]*entry{}, nodes: map[string]*node{}}
}

func (z *zone) put(item lookup.Item) {
	z.remove(item.ID)
	e := &entry{item: item, targets: targetsOf(item), keys: z.keysOf(item)}
	if len(e.keys) == 0 {
		return
	}
	z.entries[item.ID] = e
	for _, key := range e.keys {
		for name := range upwards(key) {
			if z.nodes[name] == nil {
				z.nodes[name] = &node{entries: map[*entry]struct{}{}}
			}
			z.nodes[name].uses++
		}
		z.nodes[key].entries[e] = struct{}{}
	}
}

func (z *zone) remove(id uuid.UUID) {
	e := z.entries[id]
	if e == nil {
		return
	}
	delete(z.entries, id)
	for _, key := range e.keys {
		delete(z.nodes[key].entries, e)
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

// find returns the entries at a key, in no fixed order, or nil if there is no
// such name. PORT.ID gives the item with its targets at that port alone.
func (z *zone) find(key string) iter.Seq[*entry] {
	if e := z.byID(key); e != nil {
		return slices.Values([]*entry{e})
	}
	port, id, _ := strings.Cut(key, ".")
	if e := z.byID(id); e != nil {
		narrowed := &entry{item: e.item}
		for _, t := range e.targets {
			if strconv.Itoa(int(t.port)) == port {
				narrowed.targets = append(narrowed.targets, t)
			}
		}
		if narrowed.targets != nil {
			return slices.Values([]*entry{narrowed})
		}
	}
	if n := z.nodes[key]; n != nil {
		return maps.Keys(n.entries)
	}
	return nil
}

func (z *zone) byID(text string) *entry {
	id, err := uuid.Parse(text)
	if err != nil {
		return nil
	}
	return z.entries[id]
}
