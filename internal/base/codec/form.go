package codec

import (
	"encoding"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

// form is the compiled mapping of one type. Depth counts the containers around v.
type form struct {
	shape string
	write func(b []byte, v reflect.Value, depth int) ([]byte, error)
	read  func(r *Reader, v reflect.Value, depth int) // never sees nil

	plain    reflect.Kind // see plainKind
	allPlain members      // the fields of a struct, if every one is plain

	parts   []part
	fault   error // why the type itself cannot travel
	noData  bool  // the fault is that it is a function, a channel or an interface
	exposes bool  // a user's method sees a pointer to the value, and may keep it
}

func (f *form) decode(r *Reader, v reflect.Value, depth int) {
	if r.Nil() {
		v.SetZero()
		return
	}
	f.read(r, v, depth)
}

// A mapping is the form of a whole value.
type mapping struct {
	form
	of         reflect.Type
	workspaces sync.Pool
	exposed    bool // some part exposes
	verdict    Verdict
}

var forms PerType[*mapping]

func formFor(t reflect.Type) *mapping { return forms.Get(t, compile) }

func compile(t reflect.Type) *mapping {
	parts := compiler{}
	f := &mapping{form: *parts.form(t), of: t}
	for _, form := range parts {
		f.exposed = f.exposed || form.exposes
	}
	f.verdict.judge(part{form: parts[t]}, "", map[part]bool{})
	return f
}

// compiler holds the forms under construction, which recursive types refer to.
type compiler map[reflect.Type]*form

func (c compiler) form(t reflect.Type) *form {
	if c[t] == nil {
		c[t] = &form{shape: t.Name()}
		f, ok := fixedForm(t)
		if !ok {
			f = c.byKind(t)
			if f.plain = plainKind(t); goesThroughLibrary(t) {
				f = libraryForm(t, f)
			}
		}
		*c[t] = f
	}
	return c[t]
}

// HasOwnForm reports whether t is encoded as a whole, and not by its kind or its fields.
func HasOwnForm(t reflect.Type) bool {
	_, fixed := fixedForm(t)
	return fixed || goesThroughLibrary(t)
}

// fixedForm covers the types whose form does not depend on what they are made of.
func fixedForm(t reflect.Type) (form, bool) {
	if d, ok := definitions.Load(t); ok {
		return d.(definition).form, true
	}
	switch {
	case t == reflect.TypeFor[Raw]():
		return scalar("any", AppendRaw, (*Reader).KeptRaw), true
	case t == reflect.TypeFor[time.Time]():
		return scalar("time", AppendTime, (*Reader).Time), true
	case t == reflect.TypeFor[time.Duration]():
		return scalar("duration", func(b []byte, d time.Duration) []byte { return AppendInt(b, int64(d)) }, readDuration), true
	case t.Kind() == reflect.Array && t.Elem() == reflect.TypeFor[byte]():
		return byteArrayForm(t), true
	case isTextual(t) && !borrowsEncoding(t):
		return form{shape: "text", write: writeTextual, read: readTextual, exposes: true}, true
	}
	return form{}, false
}

func scalar[T any](shape string, write func([]byte, T) []byte, read func(*Reader) T) form {
	return formOf(shape, Codec[T]{
		Append: func(b []byte, v T) ([]byte, error) { return write(b, v), nil },
		Read:   func(r *Reader, v *T) { *v = read(r) },
	})
}

func (c compiler) byKind(t reflect.Type) form {
	switch t.Kind() {
	case reflect.Bool:
		return form{shape: "bool", write: writeBool, read: func(r *Reader, v reflect.Value, _ int) { v.SetBool(r.Bool()) }}
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return form{shape: "int", write: writeInt, read: readInt}
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return form{shape: "int", write: writeUint, read: readUint}
	case reflect.Float32, reflect.Float64:
		return form{shape: "float", write: writeFloat, read: readFloat}
	case reflect.String:
		return form{shape: "text", write: writeString, read: readString}
	case reflect.Pointer:
		return pointerForm(t, c.form(t.Elem()))
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() {
			return form{shape: "bytes", write: writeBytes, read: func(r *Reader, v reflect.Value, _ int) { v.SetBytes(r.Bytes()) }}
		}
		return listForm(t, c.form(t.Elem()))
	case reflect.Map:
		if t.Key().Kind() == reflect.String {
			return mapForm(t, c.form(t.Elem()))
		}
		return failingForm(fault.Invalidf("values of Go type %v cannot be encoded: a map's keys must be strings", t))
	case reflect.Struct:
		return c.structForm(t)
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return form{shape: "any", write: writeInterface, read: readInterface}
		}
	default:
	}
	f := failingForm(fault.Invalidf("values of Go type %v cannot be encoded", t))
	f.noData = t.Kind() == reflect.Func || t.Kind() == reflect.Chan || t.Kind() == reflect.Interface
	return f
}

func failingForm(err error) form {
	return form{
		shape: "unsupported",
		fault: err,
		write: func(b []byte, _ reflect.Value, _ int) ([]byte, error) { return b, err },
		read:  func(r *Reader, _ reflect.Value, _ int) { r.Fail(err) },
	}
}

func writeBool(b []byte, v reflect.Value, _ int) ([]byte, error) { return AppendBool(b, v.Bool()), nil }
func writeInt(b []byte, v reflect.Value, _ int) ([]byte, error)  { return AppendInt(b, v.Int()), nil }
func writeUint(b []byte, v reflect.Value, _ int) ([]byte, error) { return AppendUint(b, v.Uint()), nil }

func readInt(r *Reader, v reflect.Value, _ int) {
	if n := r.Int(); v.OverflowInt(n) {
		r.Fail(outOfRange(n, v.Kind()))
	} else {
		v.SetInt(n)
	}
}

func readUint(r *Reader, v reflect.Value, _ int) {
	if n := r.Uint(); v.OverflowUint(n) {
		r.Fail(outOfRange(n, v.Kind()))
	} else {
		v.SetUint(n)
	}
}

func writeFloat(b []byte, v reflect.Value, _ int) ([]byte, error) {
	if v.Kind() == reflect.Float32 {
		return AppendFloat(b, widen(float32(v.Float()))), nil
	}
	return AppendFloat(b, v.Float()), nil
}

// widen goes by f's decimal spelling, so that 0.1 stays 0.1.
func widen(f float32) float64 {
	wide, err := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'g', -1, 32), 64)
	if err != nil || float32(wide) != f {
		return float64(f)
	}
	return wide
}

func readFloat(r *Reader, v reflect.Value, _ int) {
	f := r.Float()
	if v.SetFloat(f); math.IsInf(v.Float(), 0) && !math.IsInf(f, 0) {
		r.Fail(outOfRange(f, v.Kind()))
	}
}

func readDuration(r *Reader) time.Duration {
	if r.Kind() != KindText {
		return time.Duration(r.Int())
	}
	text := r.Text()
	d, err := time.ParseDuration(text)
	if err != nil {
		r.Fail(fault.Invalidf(`%.64q is not a duration such as "5s"`, text))
	}
	return d
}

func readString(r *Reader, v reflect.Value, _ int) { v.SetString(r.KeptText()) }

func writeString(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return appendValidText(b, v.String())
}

func writeBytes(b []byte, v reflect.Value, _ int) ([]byte, error) {
	if v.IsNil() {
		return AppendNil(b), nil
	}
	return AppendBytes(b, v.Bytes()), nil
}

func byteArrayForm(t reflect.Type) form {
	textual := isTextual(t)
	return form{
		shape: "bytes",
		write: func(b []byte, v reflect.Value, _ int) ([]byte, error) {
			return AppendBytes(b, addressable(v).Bytes()), nil
		},
		read: func(r *Reader, v reflect.Value, depth int) {
			if textual && r.Kind() == KindText {
				readTextual(r, v, depth)
			} else {
				r.fill(v.Bytes())
			}
		},
	}
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	held := reflect.New(v.Type()).Elem()
	held.Set(v)
	return held
}

// textual is a type that writes and reads its own text.
type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func isTextual(t reflect.Type) bool { return implements[textual](t) }

func writeTextual(b []byte, v reflect.Value, _ int) ([]byte, error) {
	text, err := addressable(v).Addr().Interface().(textual).MarshalText()
	if err != nil {
		return b, fault.Invalidf("%w", err)
	}
	return appendValidText(b, string(text))
}

func readTextual(r *Reader, v reflect.Value, _ int) {
	text := r.validText()
	if r.err != nil {
		return
	}
	if err := v.Addr().Interface().(textual).UnmarshalText([]byte(text)); err != nil {
		r.Fail(fault.Invalidf("%w", err))
	}
}

// pathError says where in a value an error arose, such as "jobs[2].frame".
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return strings.TrimPrefix(e.path, ".") + ": " + e.err.Error() }
func (e *pathError) Unwrap() error { return e.err }

func inField(name string, err error) error {
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 || name == "" {
		name = quoted
	}
	return within("."+name, err)
}

func inElement(i int, err error) error { return within("["+strconv.Itoa(i)+"]", err) }

func within(step string, err error) error {
	if inner, ok := errors.AsType[*pathError](err); ok {
		return &pathError{step + inner.path, inner.err}
	}
	return &pathError{step, err}
}
