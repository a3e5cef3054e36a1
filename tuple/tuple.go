// Package tuple holds Djinn's data and the queries on it. A [Tuple] is a type
// name with named fields, and a [Template] selects tuples by type and by
// [Condition]s on those fields. The attributes of services and the contents of
// spaces are all tuples.
//
// Everything here is immutable and safe to share between goroutines. Functions
// that return no error, so that they can be chained, keep one in their result
// instead. Its Err method reports it, and so does any attempt to send it.
package tuple

import (
	"errors"
	"iter"
	"strings"
	"unicode"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// MaxSize is the most bytes that an encoded tuple may take.
	MaxSize = 1 << 20
	// MaxDepth is how deeply lists and maps may nest. A tuple's fields are the first level.
	MaxDepth = codec.MaxDepth
	// MaxConditions is the most conditions that a template may have.
	MaxConditions = 64

	maxTypeName = 255
)

// Every error of this package matches one of these.
var (
	ErrInvalid = fault.ErrInvalid
	ErrLimit   = fault.ErrLimit
)

// Tuple is a type name with named fields. Two tuples are == if they have the
// same type and exactly the same values. The zero Tuple is "no tuple".
type Tuple struct {
	// The canonical encoding of [type, {fields}]; or a mark and then the text of an error.
	raw string
}

// No encoded tuple starts with these marks.
const (
	markInvalid = "i"
	markLimit   = "l"
)

// Fields gives the values of a new tuple by name. A nil value is left out.
type Fields = map[string]any

// New returns a tuple of type typ. A type name has letters, digits, "_" and "-",
// and "/" makes a subtype: Job/Render is a kind of Job.
func New(typ string, fields Fields) (Tuple, error) { return build(typ, fields) }

// Must is New for fields that are known to be good. It panics on an error.
func Must(typ string, fields Fields) Tuple {
	t, err := New(typ, fields)
	if err != nil {
		panic(err)
	}
	return t
}

// build makes a tuple of anything that encodes as a map or as nil.
func build(typ string, fields any) (Tuple, error) {
	raw, err := codec.Build(func(b []byte) ([]byte, error) {
		b = start(b, typ)
		head := len(b)
		b, err := codec.Append(b, fields)
		if err != nil {
			return nil, err
		}
		if r := codec.NewReader(string(b[head : head+1])); r.Nil() {
			b = codec.AppendMap(b[:head], 0)
		}
		return b, nil
	})
	if err != nil {
		return Tuple{}, err
	}
	if t, err := finish(raw); err == nil {
		return t, nil
	}
	return finish(codec.Portable(raw)) // Few tuples need that pass.
}

func start(b []byte, typ string) []byte { return codec.AppendString(codec.AppendArray(b, 2), typ) }

func finish(raw codec.Raw) (t Tuple, err error) {
	r := codec.NewReader(string(raw))
	readTuple(&r, &t)
	return t, r.End()
}

func checkType(name string) error {
	if len(name) > maxTypeName {
		return fault.Limit("tuple type length", len(name), maxTypeName)
	}
	if isASCIIWord(name) {
		return nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || strings.ContainsFunc(part, notInName) {
			return fault.Invalidf(`bad tuple type %q: use letters, digits, "_" and "-", with "/" before a subtype`, name)
		}
	}
	return nil
}

// isASCIIWord passes most type names without a look at Unicode's tables.
func isASCIIWord(name string) bool {
	for i := range len(name) {
		if c := name[i] | 0x20; c < 'a' || c > 'z' {
			return false
		}
	}
	return name != ""
}

func notInName(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !unicode.IsMark(c) && c != '_' && c != '-'
}

// isA reports whether typ is super or one of its subtypes. Every type is a "".
func isA(typ, super string) bool {
	rest, ok := strings.CutPrefix(typ, super)
	return ok && (super == "" || rest == "" || rest[0] == '/')
}

// carrying returns t, or a tuple that stands for err.
func carrying(t Tuple, err error) Tuple {
	switch {
	case err == nil:
		return t
	case errors.Is(err, ErrLimit):
		return Tuple{markLimit + err.Error()}
	}
	return Tuple{markInvalid + err.Error()}
}

// Err says why Of, With or Merge could not make this tuple. A tuple with an
// error has no type or fields, matches nothing, and cannot be sent.
func (t Tuple) Err() error {
	if text, ok := strings.CutPrefix(t.raw, markInvalid); ok {
		return fault.Invalidf("%s", text)
	}
	if text, ok := strings.CutPrefix(t.raw, markLimit); ok {
		return fault.Errorf(ErrLimit, "%s", text)
	}
	return nil
}

// open returns the type, and a reader at the map of fields.
func (t Tuple) open() (string, codec.Reader) {
	typ, fields := codec.CutLabel(t.raw)
	return typ, codec.NewReader(fields)
}

func (t Tuple) rawFields() codec.Raw {
	_, fields := codec.CutLabel(t.raw)
	return codec.Raw(fields)
}

// IsZero reports whether t is the zero Tuple.
func (t Tuple) IsZero() bool { return t.raw == "" }

// Size returns how many bytes t takes when encoded.
func (t Tuple) Size() int { return len(t.raw) }

// Clone returns t in memory of its own. There is seldom a need: a tuple that was
// received shares its message's memory only if that is small, or mostly the tuple.
func (t Tuple) Clone() Tuple { return Tuple{strings.Clone(t.raw)} }

// Type returns the full type name, such as "Job/Render".
func (t Tuple) Type() string {
	typ, _ := t.open()
	return codec.Keep(typ, len(t.raw))
}

// Is reports whether t's type is typ or a subtype of it. Every tuple is a "".
func (t Tuple) Is(typ string) bool {
	own, _ := t.open()
	return own != "" && isA(own, typ)
}

// Get returns the field called name, and whether t has it.
func (t Tuple) Get(name string) (Value, bool) {
	_, r := t.open()
	if !seekField(&r, name) {
		return Value{}, false
	}
	return Value{codec.Keep(r.Raw(), len(t.raw))}, true
}

// seekField moves r from the start of a map to the value called name.
func seekField(r *codec.Reader, name string) bool {
	for range r.Map() {
		if r.Text() == name {
			return true
		}
		r.Skip()
	}
	return false
}

// Fields yields the fields in order of name.
func (t Tuple) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		_, r := t.open()
		yieldFields(&r, yield)
	}
}

// With returns t with the field called name set to value, or without it if value is nil.
func (t Tuple) With(name string, value any) Tuple {
	return t.overlay(func(fields Fields) { fields[name] = value })
}

// Merge returns t with other's fields added, in place of any of the same names.
func (t Tuple) Merge(other Tuple) Tuple {
	if other.Err() != nil || t.IsZero() {
		return other
	}
	return t.overlay(func(fields Fields) { other.copyTo(fields) })
}

func (t Tuple) overlay(change func(Fields)) Tuple {
	if t.Err() != nil {
		return t
	}
	fields := Fields{}
	t.copyTo(fields)
	change(fields)
	return carrying(New(t.Type(), fields))
}

func (t Tuple) copyTo(fields Fields) {
	for name, v := range t.Fields() {
		fields[name] = v
	}
}

// String returns the type and then the fields as JSON, such as Job{"frame":7}.
func (t Tuple) String() string {
	if err := t.Err(); err != nil {
		return "<" + err.Error() + ">"
	}
	if t.IsZero() {
		return "<no tuple>"
	}
	return t.Type() + string(t.FieldsJSON())
}
