package codec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

// One byte of input can stand for a large Go value, so decoding may allocate
// only this much, and this much more for each byte of input.
const (
	baseAllowance    = 4 << 20
	allowancePerByte = 64
)

// afford charges for n values of the given size, or fails the Reader.
func (r *Reader) afford(n int, size uintptr) bool {
	allowance := baseAllowance + allowancePerByte*int64(len(r.input))
	if total := int64(r.spent) + int64(n)*int64(size); total > allowance {
		r.Fail(fault.Errorf(fault.ErrLimit, "decoded size limit exceeded: %d, at most %d", total, allowance))
	} else {
		r.spent = int(total)
	}
	return r.err == nil
}

// enter fails the Reader if a container at depth would nest too deeply.
func (r *Reader) enter(depth int) bool {
	if depth >= MaxDepth {
		r.Fail(tooDeep())
	}
	return r.err == nil
}

func pointerForm(t reflect.Type, elem *form) form {
	// A cycle of pointers and interfaces alone meets no container that would count.
	step := 0
	if kind := t.Elem().Kind(); kind == reflect.Pointer || kind == reflect.Interface {
		step = 1
	}
	return form{
		shape: elem.shape,
		parts: []part{{form: elem}},
		write: func(b []byte, v reflect.Value, depth int) ([]byte, error) {
			if v.IsNil() {
				return AppendNil(b), nil
			}
			if depth > MaxDepth {
				return b, tooDeep()
			}
			return elem.write(b, v.Elem(), depth+step)
		},
		read: func(r *Reader, v reflect.Value, depth int) {
			if !r.enter(depth-1) || !r.allocate(v) {
				return
			}
			elem.read(r, v.Elem(), depth+step)
		},
	}
}

// allocate gives a nil pointer something to point to.
func (r *Reader) allocate(pointer reflect.Value) bool {
	if elem := pointer.Type().Elem(); pointer.IsNil() && r.afford(1, elem.Size()) {
		pointer.Set(reflect.New(elem))
	}
	return r.err == nil
}

func listForm(t reflect.Type, elem *form) form {
	isSlice, size := t.Kind() == reflect.Slice, t.Elem().Size()
	var empty reflect.Value
	if isSlice {
		empty = reflect.MakeSlice(t, 0, 0)
	}
	return form{
		shape: "[" + elem.shape + "]",
		parts: []part{{step: "[]", form: elem}},
		write: func(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
			if isSlice && v.IsNil() {
				return AppendNil(b), nil
			}
			if depth >= MaxDepth {
				return b, tooDeep()
			}
			b = AppendArray(b, v.Len())
			for i := range v.Len() {
				if b, err = elem.write(b, v.Index(i), depth+1); err != nil {
					return b, inElement(i, err)
				}
			}
			return b, nil
		},
		read: func(r *Reader, v reflect.Value, depth int) {
			n := r.Array()
			if isSlice && r.afford(n, size) {
				v.Set(empty) // MakeSlice would allocate a header too
				v.Grow(n)
				v.SetLen(n)
			} else if r.err == nil && n != v.Len() {
				r.Fail(fault.Invalidf("want a list of %d, got %d", v.Len(), n))
			}
			if !r.enter(depth) {
				return
			}
			for i := range n {
				if elem.decode(r, v.Index(i), depth+1); r.err != nil {
					r.err = inElement(i, r.err)
					return
				}
			}
		},
	}
}

func mapForm(t reflect.Type, elem *form) form {
	return form{
		shape: "{text: " + elem.shape + ", ...}",
		parts: []part{{step: "[]", form: elem}},
		write: func(b []byte, v reflect.Value, depth int) ([]byte, error) { return writeMap(b, v, elem, depth) },
		read: func(r *Reader, v reflect.Value, depth int) {
			n := r.Map()
			if !r.enter(depth) || !r.afford(n, t.Key().Size()+t.Elem().Size()) {
				return
			}
			v.Set(reflect.MakeMapWithSize(t, n))
			if n == 0 {
				return
			}
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for range n {
				if key.SetString(r.KeptText()); r.err != nil {
					return
				}
				value.SetZero()
				if elem.decode(r, value, depth+1); r.err != nil {
					r.err = inField(key.String(), r.err)
					return
				}
				v.SetMapIndex(key, value)
			}
		},
	}
}

func writeMap(b []byte, v reflect.Value, elem *form, depth int) (_ []byte, err error) {
	if v.IsNil() {
		return AppendNil(b), nil
	}
	if depth >= MaxDepth {
		return b, tooDeep()
	}
	key, names := reflect.New(v.Type().Key()).Elem(), make([]string, 0, v.Len())
	for entries := v.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		names = append(names, key.String())
	}
	slices.Sort(names)
	b = AppendMap(b, len(names))
	for _, name := range names {
		if b, err = appendValidText(b, name); err != nil {
			return b, err
		}
		key.SetString(name)
		if b, err = elem.write(b, v.MapIndex(key), depth+1); err != nil {
			return b, inField(name, err)
		}
	}
	return b, nil
}

func writeInterface(b []byte, v reflect.Value, depth int) ([]byte, error) {
	return appendDynamic(b, v.Elem(), depth)
}

func appendDynamic(b []byte, v reflect.Value, depth int) ([]byte, error) {
	if !v.IsValid() {
		return AppendNil(b), nil
	}
	return formFor(v.Type()).write(b, v, depth)
}

func readInterface(r *Reader, v reflect.Value, depth int) {
	if value := r.dynamic(depth); r.err == nil {
		v.Set(reflect.ValueOf(value))
	}
}

// dynamic reads a value that is not nil as the one Go type of its kind.
func (r *Reader) dynamic(depth int) any {
	switch r.Kind() {
	case KindBool:
		return r.Bool()
	case KindInt:
		return r.Int()
	case KindFloat:
		return r.Float()
	case KindText:
		return r.KeptText()
	case KindBytes:
		return r.Bytes()
	case KindTime:
		return r.Time()
	case KindArray:
		return readAs[[]any](r, depth)
	case KindMap:
		if _, ok := NonFinite(Raw(r.rest())); ok {
			return r.Float()
		}
		if strings.HasPrefix(r.rest(), extStart) {
			if value, ok := r.extensionValue(); ok {
				return value
			}
		}
		return readAs[map[string]any](r, depth)
	default:
		if value, ok := r.extensionValue(); ok {
			return value
		}
		r.Skip()
		r.Fail(errExtension)
		return nil
	}
}

var errExtension = fault.Invalidf("unknown msgpack extension")

func readAs[T any](r *Reader, depth int) (v T) {
	formFor(reflect.TypeFor[T]()).read(r, reflect.ValueOf(&v).Elem(), depth)
	return v
}
