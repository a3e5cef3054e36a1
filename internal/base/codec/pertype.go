package codec

import (
	"reflect"
	"sync"
	"sync/atomic"
)

// PerType remembers something about each Go type, and finds it faster than a map
// could. The zero PerType is empty, and it is safe for concurrent use.
type PerType[V any] struct {
	recent [256]atomic.Pointer[typeEntry[V]] // by the address of the type
	all    sync.Map                          // reflect.Type to *typeEntry[V]
}

type typeEntry[V any] struct {
	of    reflect.Type
	value V
}

// Get returns the value for t, which derive gives the first time.
func (p *PerType[V]) Get(t reflect.Type, derive func(reflect.Type) V) V {
	slot := &p.recent[uint64(reflect.ValueOf(t).Pointer())*0x9e3779b97f4a7c15>>56]
	e := slot.Load()
	if e != nil && e.of == t {
		return e.value
	}
	known, ok := p.all.Load(t)
	if !ok {
		known, _ = p.all.LoadOrStore(t, &typeEntry[V]{t, derive(t)})
	}
	e = known.(*typeEntry[V])
	slot.Store(e)
	return e.value
}
