package codec

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/djinn/djinn/internal/base/fault"
)

// Codec writes and reads one Go type. Read reports errors through the Reader.
// A field that the input lacks keeps its value. A hand-written Read passes what
// it takes from the input through [Reader.Keep].
type Codec[T any] struct {
	Append func(b []byte, v T) ([]byte, error)
	Read   func(r *Reader, v *T)
}

// definition is a hand-written form: a Codec[T], and the same for the mapper.
type definition struct {
	codec any
	form  form
}

var definitions sync.Map // reflect.Type to definition

// Define gives T a hand-written form, wherever a T appears. Call it from init.
func Define[T any](c Codec[T]) { define(reflect.TypeFor[T](), c, formOf("", c)) }

func define(t reflect.Type, codec any, f form) {
	f.shape = lowerName(t.Name())
	definitions.Store(t, definition{codec, f})
}

func formOf[T any](shape string, c Codec[T]) form {
	return form{
		shape: shape,
		write: func(b []byte, v reflect.Value, _ int) ([]byte, error) {
			if v.CanAddr() {
				return c.Append(b, *pointerTo[T](v))
			}
			return c.Append(b, v.Interface().(T))
		},
		read: func(r *Reader, v reflect.Value, _ int) { c.Read(r, pointerTo[T](v)) },
	}
}

// pointerTo is v.Addr for a v that is known to be a T. It looks up no type.
func pointerTo[T any](v reflect.Value) *T { return (*T)(unsafe.Pointer(v.UnsafeAddr())) }

// For returns the Codec of T. If T cannot be encoded, its functions say so.
func For[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	if d, ok := definitions.Load(t); ok {
		return d.(definition).codec.(Codec[T])
	}
	// Compiling waits for first use, since package variables are set before init calls Define.
	return Codec[T]{
		Append: func(b []byte, v T) ([]byte, error) {
			w := formFor(t).borrow()
			*(*T)(w.pointer) = v
			return w.write(b)
		},
		Read: func(r *Reader, v *T) { readInto(r, v) },
	}
}

func readInto(r *Reader, pointer any) {
	target := reflect.ValueOf(pointer).Elem()
	formFor(target.Type()).decode(r, target, 0)
}

// Append appends the encoding of v.
func Append(b []byte, v any) ([]byte, error) { return appendDynamic(b, reflect.ValueOf(v), 0) }

// Marshal returns the encoding of v.
func Marshal(v any) (Raw, error) {
	return Build(func(b []byte) ([]byte, error) { return Append(b, v) })
}

// keptBufferSize is the largest buffer that Build holds on to.
const keptBufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Build returns what write appends to an empty buffer, in one allocation.
func Build(write func([]byte) ([]byte, error)) (Raw, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	b, err := write((*buffer)[:0])
	if err != nil {
		return "", err
	}
	if cap(b) <= keptBufferSize {
		*buffer = b
	}
	return Raw(b), nil
}

// Decode returns data as a T, which does not hold on to data (see Keep). It skips unknown fields.
func Decode[T any](data Raw) (T, error) { return decode[T](Reader{input: string(data)}) }

// DecodeStrict is Decode, but an unknown field is an error.
func DecodeStrict[T any](data Raw) (T, error) {
	return decode[T](Reader{input: string(data), strict: true})
}

// DecodeCanonical is Decode for data that came from [Reader.Canonical], whose texts need no second check.
func DecodeCanonical[T any](data Raw) (T, error) {
	return decode[T](Reader{input: string(data), isUTF8: true})
}

func decode[T any](r Reader) (v T, err error) {
	w, err := formFor(reflect.TypeFor[T]()).decodeWhole(&r, unsafe.Pointer(&v))
	if err != nil {
		var zero T
		return zero, err
	}
	if w != nil {
		v = *(*T)(w.pointer)
		w.giveBack()
	}
	return v, nil
}

// Unmarshal decodes data into what the pointer into points to. It skips unknown fields.
func Unmarshal(data Raw, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fault.Invalidf("cannot decode into %T: want a pointer that is not nil", into)
	}
	if target = target.Elem(); data == "" {
		target.SetZero()
		return nil
	}
	r := readers.Get().(*Reader)
	defer readers.Put(r)
	*r = Reader{input: string(data), keeps: true}
	readInto(r, into)
	err := r.End()
	*r = Reader{}
	return err
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Describe returns the shape of t's encoding for people, such as
// "{level: int, tags: [text]}". It is empty for a struct with no fields.
func Describe(t reflect.Type) string {
	if shape := formFor(t).shape; shape != "{}" {
		return shape
	}
	return ""
}
