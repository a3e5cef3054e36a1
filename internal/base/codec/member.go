package codec

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"strings"
	"unsafe"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
)

// A member is a field of a struct, compiled.
type member struct {
	Field
	form *form
	key  string // the name, encoded
	// head holds the first eight bytes of key, and mask says which there are.
	head, mask uint64
	// byName is the index of the member that has this one's place in the canonical form.
	byName int
	// plain is the form's, unless the field lies behind a pointer. Such a field is at offset.
	plain  reflect.Kind
	offset uintptr
}

type members []member

func newMember(t reflect.Type, f Field, inner *form) member {
	m := member{Field: f, form: inner, key: string(AppendString(nil, f.Name)), plain: inner.plain}
	for i := range min(len(m.key), 8) {
		m.head, m.mask = m.head|uint64(m.key[i])<<(8*i), m.mask|0xff<<(8*i)
	}
	for _, i := range f.Index {
		if t.Kind() == reflect.Pointer {
			m.plain = reflect.Invalid
			break
		}
		t, m.offset = t.Field(i).Type, m.offset+t.Field(i).Offset
	}
	return m
}

func (ms members) orderByName() {
	order := make([]int, len(ms))
	for i := range order {
		order[i] = i
	}
	collect.Sort(order, func(a, b int) int { return cmp.Compare(ms[a].Name, ms[b].Name) })
	for i := range ms {
		ms[i].byName = order[i]
	}
}

// plainKind returns the kind as which a field of type t can be set without
// reflection or a check of its range, or else reflect.Invalid.
func plainKind(t reflect.Type) reflect.Kind {
	switch kind := t.Kind(); {
	case kind == reflect.Int && t.Size() == 8:
		return reflect.Int64
	case kind == reflect.String, kind == reflect.Bool, kind == reflect.Int64, kind == reflect.Uint64, kind == reflect.Float64:
		return kind
	default:
		return reflect.Invalid
	}
}

func (ms members) read(r *Reader, v reflect.Value, depth int) {
	n := r.Map()
	if !r.enter(depth) {
		return
	}
	base := unsafe.Pointer(v.UnsafeAddr())
	for i, m := ms.readPlain(r, base, 0, n); m != nil; i, m = ms.readPlain(r, base, i+1, n) {
		if len(m.Index) == 1 {
			m.form.decode(r, v.Field(m.Index[0]), depth+1)
		} else if field, ok := r.reach(v, m.Index); ok {
			m.form.decode(r, field, depth+1)
		}
		if r.err != nil {
			r.err = inField(m.Name, r.err)
		}
	}
}

// readPlain reads pairs i to n-1 into the struct at base. It stops after the name of
// a field that is not plain, and returns it. Neither r nor the struct moves to the heap.
func (ms members) readPlain(r *Reader, base unsafe.Pointer, i, n int) (int, *member) {
	for ; i < n && r.err == nil; i++ {
		m := ms.next(r, i)
		if m == nil {
			continue
		}
		switch m.plain {
		case reflect.String:
			*(*string)(unsafe.Add(base, m.offset)) = r.KeptText()
		case reflect.Int64:
			*(*int64)(unsafe.Add(base, m.offset)) = r.Int()
		case reflect.Uint64:
			*(*uint64)(unsafe.Add(base, m.offset)) = r.Uint()
		case reflect.Float64:
			*(*float64)(unsafe.Add(base, m.offset)) = r.Float()
		case reflect.Bool:
			*(*bool)(unsafe.Add(base, m.offset)) = r.Bool()
		default:
			return i, m
		}
		if r.err != nil {
			r.err = inField(m.Name, r.err)
		}
	}
	return n, nil
}

// next reads the name of pair i. For an unknown one it returns nil, and skips or refuses the value.
func (ms members) next(r *Reader, i int) *member {
	// Fields mostly arrive in order of declaration or, from a tuple, of name.
	if data := r.rest(); i < len(ms) && len(data) >= 8 {
		head, m := binary.LittleEndian.Uint64([]byte(data[:8])), &ms[i]
		if head&m.mask != m.head {
			m = &ms[m.byName]
		}
		if head&m.mask == m.head && (len(m.key) <= 8 || strings.HasPrefix(data, m.key)) {
			r.at += len(m.key)
			return m
		}
	}
	name := r.Text()
	switch m := ms.find(name, i); {
	case r.err != nil:
	case m != nil:
		return m
	case r.strict:
		r.Fail(ms.unknown(name))
	default:
		r.Skip()
	}
	return nil
}

// find looks from the likely position on.
func (ms members) find(name string, likely int) *member {
	for _, part := range [...]members{ms[min(likely, len(ms)):], ms[:min(likely, len(ms))]} {
		for i := range part {
			if part[i].Name == name {
				return &part[i]
			}
		}
	}
	return nil
}

func (ms members) unknown(name string) error {
	known := make([]string, len(ms))
	for i, m := range ms {
		known[i] = m.Name
	}
	return fault.Invalidf("unknown field %.64q (known: %s)", name, cmp.Or(strings.Join(known, ", "), "none"))
}

// reach returns the field at index, allocating embedded structs on the way.
func (r *Reader) reach(v reflect.Value, index []int) (reflect.Value, bool) {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() && !v.CanSet() {
				r.Fail(fault.Invalidf("cannot set the embedded pointer to unexported %v", v.Type().Elem()))
			}
			if r.err != nil || !r.allocate(v) {
				return v, false
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, true
}
