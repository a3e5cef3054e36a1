package tuple

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// typed is a Go type that chooses the name of its tuple type.
type typed interface{ TupleType() string }

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// typeName returns the tuple type that t stands for, or "" if it has none.
func typeName(t reflect.Type) string { return typeNames.Get(t, deriveTypeName) }

var typeNames codec.PerType[string]

func deriveTypeName(t reflect.Type) string {
	if t = indirect(t); reflect.PointerTo(t).Implements(reflect.TypeFor[typed]()) {
		return reflect.New(t).Interface().(typed).TupleType()
	}
	if t.Kind() != reflect.Struct || t == reflect.TypeFor[Tuple]() {
		return ""
	}
	name, _, _ := strings.Cut(t.Name(), "[") // Box[int] is a Box.
	return name
}

// From returns a struct as a tuple whose type is the struct's name, or what its
// method TupleType() string returns for the zero value. A Tuple passes through.
//
// A field is named by lowering its first word (Frame, ID and HTTPPort become
// frame, id and httpPort) unless it is tagged `djinn:"name"`,
// `djinn:"name,omitempty"` or `djinn:"-"`; `msgpack:"-"` leaves it out too. Embedded structs are flattened, and
// nil pointers, slices and maps are left out.
func From(v any) (Tuple, error) {
	value := reflect.Indirect(reflect.ValueOf(v))
	if !value.IsValid() {
		return Tuple{}, fault.Invalidf("cannot make a tuple of nil")
	}
	if t, ok := reflect.TypeAssert[Tuple](value); ok {
		if err := t.Err(); err != nil {
			return Tuple{}, err
		}
		return t, nil
	}
	name := typeName(value.Type())
	if name == "" {
		return Tuple{}, fault.Invalidf("cannot make a tuple of %T: want a named struct or a Tuple", v)
	}
	return build(name, v)
}

// Of returns [From] of each value. It never panics: a value that makes no tuple,
// such as a struct with a channel, gives one that carries the error (see [Tuple.Err]).
func Of(values ...any) []Tuple {
	tuples := make([]Tuple, len(values))
	for i, v := range values {
		tuples[i] = carrying(From(v))
	}
	return tuples
}

// As returns t as a T, undoing [From]. The tuple must be of T's type or a
// subtype, and fields that T lacks are skipped. A map or an anonymous struct
// takes a tuple of any type.
func As[T any](t Tuple) (T, error) {
	var zero T
	if err := t.Err(); err != nil {
		return zero, err
	}
	goType := reflect.TypeFor[T]()
	typ, fields := codec.CutLabel(t.raw)
	switch name := typeName(goType); {
	case name == "" && goType == reflect.TypeFor[Tuple]():
		return any(t).(T), nil
	case name == "" && goType == reflect.TypeFor[*Tuple]():
		return any(new(t)).(T), nil
	case t.IsZero():
		return zero, fault.Invalidf("no tuple to read as %v", goType)
	case !isA(typ, name):
		return zero, fault.Invalidf("a tuple of type %s is not a %s", t.Type(), name)
	}
	return codec.DecodeCanonical[T](codec.Raw(fields))
}

// Like returns the template that matches by example: the example's type, and
// its fields with "=". A struct's zero fields match anything, so a pointer to
// zero is the way to ask for zero. Every field of a Tuple counts.
func Like(example any) Template {
	t, err := From(example)
	if err != nil {
		return Template{err: err}
	}
	wildcards := zeroFields(reflect.Indirect(reflect.ValueOf(example)))
	var conditions []Condition
	for name, v := range t.Fields() {
		if !slices.Contains(wildcards, name) {
			conditions = append(conditions, compile("", name, Equal, v))
		}
	}
	return Type(t.Type()).And(conditions...)
}

func zeroFields(v reflect.Value) (names []string) {
	if v.Kind() != reflect.Struct {
		return nil
	}
	fields, _ := codec.Fields(v.Type()) // From has reported any error.
	for _, f := range fields {
		if field, err := v.FieldByIndexErr(f.Index); err == nil && field.IsZero() {
			names = append(names, f.Name)
		}
	}
	return names
}

// Bind narrows t to tuples that can be read as a T. It sets T's type, unless t
// names a subtype of that, and refuses any other type or a condition on a field
// that T lacks, or a T with a field that no tuple can fill. For T = Tuple it only checks t.
func Bind[T any](t Template) (Template, error) {
	goType := indirect(reflect.TypeFor[T]())
	if t.err != nil || goType == reflect.TypeFor[Tuple]() {
		return t, t.err
	}
	if err := t.bind(goType); err != nil {
		return Template{err: err}, err
	}
	return t, nil
}

func (t *Template) bind(goType reflect.Type) error {
	name := typeName(goType)
	if name == "" {
		return fault.Invalidf("%v has no tuple type: want a named struct or Tuple", goType)
	}
	if err := checkType(name); err != nil {
		return err
	}
	if err := codec.Inspect(goType).Receive; err != nil {
		return fmt.Errorf("%v: %w", goType, err)
	}
	if isA(name, t.typ) {
		t.typ = name
	} else if !isA(t.typ, name) {
		return fault.Invalidf("the template is for %s, which is not a %s", t.typ, name)
	}
	if goType.Kind() != reflect.Struct || len(t.conditions) == 0 || codec.HasOwnForm(goType) {
		return nil
	}
	fields, err := codec.Fields(goType)
	if err != nil {
		return err
	}
	known := make([]string, len(fields))
	for i, f := range fields {
		known[i] = f.Name
	}
	for _, c := range t.conditions {
		if typ := c.TupleType(); !isA(t.typ, typ) && !isA(typ, t.typ) {
			return fault.Invalidf("condition %v is for %s, which is not a %s", c, typ, t.typ)
		}
		if !slices.Contains(known, c.Field()) {
			return fault.Invalidf("condition %v: %s has no field %q (it has: %s)", c, name, c.Field(), strings.Join(known, ", "))
		}
	}
	return nil
}
