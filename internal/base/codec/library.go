package codec

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/internal/base/fault"
)

// A libraryWriter is the library's encoder, and the buffer that it fills.
type libraryWriter struct {
	encoder *msgpack.Encoder
	out     bytes.Buffer
}

var libraryWriters = sync.Pool{New: func() any { return &libraryWriter{encoder: msgpack.NewEncoder(nil)} }}

// appendEncoded appends what write gives to the library's encoder.
func appendEncoded(b []byte, write func(*msgpack.Encoder) error) ([]byte, error) {
	w := libraryWriters.Get().(*libraryWriter)
	w.out.Reset()
	w.encoder.Reset(&w.out)
	w.encoder.UseCompactInts(true)
	err := write(w.encoder.SetSortMapKeys(true))
	if b = append(b, w.out.Bytes()...); w.out.Cap() <= keptBufferSize {
		libraryWriters.Put(w)
	}
	return b, err
}

// appendPrimitive is appendEncoded for the encoder's own methods, which fail only if the buffer does.
func appendPrimitive(b []byte, write func(*msgpack.Encoder) error) []byte {
	b, _ = appendEncoded(b, write)
	return b
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func hasMsgpackMethods(t reflect.Type) bool {
	return (implements[msgpack.CustomEncoder](t) || implements[msgpack.Marshaler](t)) &&
		(implements[msgpack.CustomDecoder](t) || implements[msgpack.Unmarshaler](t))
}

func hasBinaryMethods(t reflect.Type) bool {
	return implements[encoding.BinaryMarshaler](t) && implements[encoding.BinaryUnmarshaler](t)
}

// goesThroughLibrary reports whether t has an encoding of its own, and needs it.
// A type that its fields carry whole is mapped by them, since peers and stored
// data have it in that form.
func goesThroughLibrary(t reflect.Type) bool {
	if t.Name() == "" && t.Kind() != reflect.Struct || t.Kind() == reflect.Interface || mapsWhole(t, map[reflect.Type]bool{}) {
		return false
	}
	return (hasMsgpackMethods(t) || hasBinaryMethods(t) || isExtension(t)) && !borrowsEncoding(t)
}

// isExtension reports whether t is a registered extension. The library has no
// call that says so, but it shows in how a zero value is written, or, should the
// extension refuse to write one, in that a struct is not read from a map.
func isExtension(t reflect.Type) bool {
	var zero []byte
	err := recovering(func() (err error) {
		zero, err = msgpack.Marshal(reflect.New(t).Interface())
		return err
	})
	if err != nil {
		return t.Kind() == reflect.Struct && decodeWithLibrary(string(AppendMap(nil, 0)), reflect.New(t).Elem()) != nil
	}
	r := NewReader(string(zero))
	return r.Kind() == KindExt
}

// libraryForm is the form of a type that goes through the library. It also reads
// byFields, the form in which programs that ignore the type's own encoding write it.
func libraryForm(t reflect.Type, byFields form) form {
	f := form{shape: lowerName(t.Name()), exposes: true, write: writeWithLibrary}
	if hasBinaryMethods(t) && !hasMsgpackMethods(t) {
		f.shape = "bytes"
	}
	if t == reflect.TypeFor[url.URL]() { // Its fields carry all but the user's name and password.
		f.shape = byFields.shape
		f.write = func(b []byte, v reflect.Value, depth int) ([]byte, error) {
			if v.Interface().(url.URL).User == nil {
				return byFields.write(b, v, depth)
			}
			return writeWithLibrary(b, v, depth)
		}
	}
	f.read = func(r *Reader, v reflect.Value, depth int) {
		again := *r
		if readWithLibrary(r, v, depth); r.err == nil {
			return
		}
		v.SetZero()
		again.strict = true // Or any map would be read as zero.
		if byFields.read(&again, v, depth); again.err == nil {
			again.strict = r.strict
			*r = again
		}
	}
	return f
}

func writeWithLibrary(b []byte, v reflect.Value, depth int) ([]byte, error) {
	encoded, err := appendEncoded(nil, func(e *msgpack.Encoder) error { return e.EncodeValue(addressable(v).Addr()) })
	if err != nil {
		return b, fault.Invalidf("%w", err)
	}
	r, values := NewReader(string(encoded)), 0
	for ; r.Len() > 0; values++ {
		r.Skip()
	}
	start := len(b)
	if values != 1 { // EncodeMulti writes several in a row, which would break what is around them.
		b = AppendArray(b, values)
	}
	b = append(b, encoded...)
	if err := Check(string(b[start:]), MaxDepth-depth); err != nil {
		return b, fmt.Errorf("the encoding of Go type %v: %w", v.Type(), err)
	}
	return b, nil
}

// readWithLibrary checks the next value before the library sees it, since the
// library trusts the lengths that it reads, and nests without limit.
func readWithLibrary(r *Reader, v reflect.Value, depth int) {
	raw := r.Raw()
	if r.err == nil {
		r.Fail(Check(string(raw), MaxDepth-depth))
	}
	if r.err != nil {
		return
	}
	raw = Native(raw)
	err := decodeOneOrSeveral(raw, v)
	// Tuples and JSON widen floats, and the library fills a float32 only from 32 bits.
	if err != nil && decodeOneOrSeveral(narrowFloats(raw), v) != nil {
		r.Fail(fault.Invalidf("%w", err))
	}
}

// decodeOneOrSeveral undoes writeWithLibrary.
func decodeOneOrSeveral(raw Raw, v reflect.Value) error {
	err := decodeWithLibrary(string(raw), v)
	if r := NewReader(string(raw)); err != nil && r.Kind() == KindArray && r.Array() != 1 && decodeWithLibrary(r.rest(), v) == nil {
		return nil
	}
	return err
}

var errUnread = errors.New("its decoder left a part of the value unread")

// decodeWithLibrary takes data that has been checked. The decoder is a new one,
// since it lends its buffer to extensions, which may keep it.
func decodeWithLibrary(data string, v reflect.Value) error {
	v.SetZero()
	input := strings.NewReader(data)
	err := recovering(func() error { return msgpack.NewDecoder(input).DecodeValue(v) })
	if err == nil && input.Len() > 0 {
		return errUnread
	}
	return err
}

// recovering turns a panic into an error. The library panics on some well-formed input.
func recovering(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("msgpack: %v", p)
		}
	}()
	return f()
}

// extensionValue consumes the next value if it is a registered extension, or stands in for one.
func (r *Reader) extensionValue() (value any, ok bool) {
	ahead := *r
	t, ok := ahead.standIn()
	if !ok {
		t = ahead.next()
	}
	if t.kind != KindExt || decodeWithLibrary(string(t.appendNative(nil)), reflect.ValueOf(&value).Elem()) != nil || value == nil {
		return nil, false
	}
	*r = ahead
	return value, true
}
