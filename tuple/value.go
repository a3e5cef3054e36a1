package tuple

import (
	"encoding/base64"
	"iter"
	"strconv"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds of value. Only the zero Value and an element of a list can be null.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindFloat
	KindText
	KindBytes
	KindTime
	KindList
	KindMap
)

// The kinds follow codec's, in the same order.
func (k Kind) encoded() codec.Kind { return codec.Kind(k) + codec.KindNil }

// String returns the kind's name, such as "text".
func (k Kind) String() string {
	if k > KindMap {
		return "unknown"
	}
	return k.encoded().String()
}

// Value is the value of one field. Two values are == if they are of one kind
// and exactly the same. Each accessor reports whether the value is of its kind.
type Value struct {
	raw codec.Raw // canonical; empty for null
}

// ValueOf returns v as a tuple would hold it.
func ValueOf(v any) (Value, error) {
	raw, err := codec.Marshal(v)
	if err != nil {
		return Value{}, err
	}
	if value, err := codec.Decode[Value](raw); err == nil {
		return value, nil
	}
	return codec.Decode[Value](codec.Portable(raw)) // Few values need that pass.
}

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if v.raw == "" {
		return KindNull
	}
	if _, ok := codec.NonFinite(v.raw); ok {
		return KindFloat
	}
	r := codec.NewReader(string(v.raw))
	return Kind(r.Kind() - codec.KindNil)
}

// as returns a reader of v, or of nil if v is of another kind.
func (v Value) as(kind Kind) (codec.Reader, bool) {
	if v.Kind() != kind {
		return codec.NewReader("\xc0"), false
	}
	return codec.NewReader(string(v.raw)), true
}

// Bool returns a bool.
func (v Value) Bool() (value, ok bool) {
	r, ok := v.as(KindBool)
	return r.Bool(), ok
}

// Int returns an int.
func (v Value) Int() (int64, bool) {
	r, ok := v.as(KindInt)
	return r.Int(), ok
}

// Float returns a float, or the float nearest to an int.
func (v Value) Float() (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	r, ok := v.as(KindFloat)
	return r.Float(), ok
}

// Text returns text. String gives any value as text.
func (v Value) Text() (string, bool) {
	r, ok := v.as(KindText)
	return r.Text(), ok
}

// Bytes returns a copy of bytes.
func (v Value) Bytes() ([]byte, bool) {
	r, ok := v.as(KindBytes)
	return r.Bytes(), ok
}

// Time returns a time, in UTC.
func (v Value) Time() (time.Time, bool) {
	r, ok := v.as(KindTime)
	return r.Time(), ok
}

// Elements yields the elements of a list, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		r, _ := v.as(KindList)
		for range r.Array() {
			var elem Value
			if !r.Nil() {
				elem.raw = r.Raw()
				if kind := elem.Kind(); kind != KindInt && kind != KindFloat { // Lists of numbers are long.
					elem.raw = codec.Keep(elem.raw, len(v.raw))
				}
			}
			if !yield(elem) {
				return
			}
		}
	}
}

// Fields yields the members of a map in order of name, and nothing for any other kind.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		r, _ := v.as(KindMap)
		yieldFields(&r, yield)
	}
}

func yieldFields(r *codec.Reader, yield func(string, Value) bool) {
	whole := r.Len()
	for range r.Map() {
		if name := codec.Keep(r.Text(), whole); !yield(name, Value{codec.Keep(r.Raw(), whole)}) {
			return
		}
	}
}

// Any returns v as a bool, int64, float64, string, []byte, time.Time, []any,
// map[string]any or nil, or as the type of a registered msgpack extension.
func (v Value) Any() any {
	out, _ := codec.Decode[any](v.raw) // Every canonical value decodes.
	return out
}

// String returns v as plain text: text as it is, with no quotes or escapes,
// bytes in base64, a time in RFC 3339, null as "", and the rest as JSON.
func (v Value) String() string {
	if f, ok := codec.NonFinite(v.raw); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	r := codec.NewReader(string(v.raw))
	switch v.Kind() {
	case KindNull:
		return ""
	case KindText:
		return r.Text()
	case KindBytes:
		return base64.StdEncoding.EncodeToString(r.Bytes())
	case KindTime:
		return r.Time().Format(time.RFC3339Nano)
	default:
		return string(jsonOf(v.raw))
	}
}
