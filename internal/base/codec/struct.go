package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/djinn/djinn/internal/base/fault"
)

// Field is a struct field as it is encoded.
type Field struct {
	Name      string
	Index     []int // for reflect's FieldByIndex
	omitEmpty bool
}

// Fields lists the encoded fields of struct type t in order of declaration,
// with those of embedded structs among them. An outer field hides an inner one.
func Fields(t reflect.Type) ([]Field, error) {
	all := collectFields(nil, nil, []reflect.Type{t})
	var visible []Field
	for _, f := range all {
		hidden := slices.ContainsFunc(all, func(g Field) bool { return g.Name == f.Name && len(g.Index) < len(f.Index) })
		if hidden {
			continue
		}
		if slices.ContainsFunc(visible, func(g Field) bool { return g.Name == f.Name }) {
			return nil, fault.Invalidf("Go type %v has two fields called %q", t, f.Name)
		}
		visible = append(visible, f)
	}
	return visible, nil
}

// collectFields adds the fields of the last of the embedding types, which lies at index.
func collectFields(fields []Field, index []int, embedding []reflect.Type) []Field {
	t := embedding[len(embedding)-1]
	for i := range t.NumField() {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("djinn"), ",")
		at := append(slices.Clone(index), i)
		switch inner := flattened(f); {
		case isExcluded(f):
		case inner != nil && name == "":
			if !slices.Contains(embedding, inner) {
				fields = collectFields(fields, at, append(embedding, inner))
			}
		case f.IsExported() || embedsStruct(f):
			fields = append(fields, Field{cmp.Or(name, lowerName(f.Name)), at, options == "omitempty"})
		}
	}
	return fields
}

// isExcluded reports whether a tag leaves f out. Our own tag has the last word.
func isExcluded(f reflect.StructField) bool {
	if tag := f.Tag.Get("djinn"); tag != "" {
		return tag == "-"
	}
	name, _, _ := strings.Cut(f.Tag.Get("msgpack"), ",")
	return name == "-"
}

// flattened returns the plain struct type that f embeds, or nil.
func flattened(f reflect.StructField) reflect.Type {
	if !embedsStruct(f) || HasOwnForm(indirect(f.Type)) {
		return nil
	}
	return indirect(f.Type)
}

// lowerName lowers the first word of a Go name: Frame, ID, HTTPPort, URLs and
// IPv4 become frame, id, httpPort, urls and ipv4.
func lowerName(name string) string {
	runes := []rune(name)
	n := slices.IndexFunc(runes, func(r rune) bool { return !unicode.IsUpper(r) })
	if n < 0 {
		return strings.ToLower(name)
	}
	if n > 1 && unicode.IsLower(runes[n]) {
		alone := n+1 == len(runes) || !unicode.IsLower(runes[n+1])
		if suffix := alone && (runes[n] == 's' || runes[n] == 'v'); !suffix {
			n-- // The last capital starts the second word.
		}
	}
	return strings.ToLower(string(runes[:n])) + string(runes[n:])
}

func (c compiler) structForm(t reflect.Type) form {
	fields, err := Fields(t)
	if err != nil {
		return failingForm(err)
	}
	ms, shapes, parts := make(members, len(fields)), make([]string, len(fields)), make([]part, len(fields))
	for i, f := range fields {
		declared := t.FieldByIndex(f.Index)
		inner := c.form(declared.Type)
		if !declared.IsExported() { // Reflection can neither set it nor call its methods.
			inner = new(failingForm(fault.Invalidf("the embedded Go type %v cannot be encoded: give it an exported name", declared.Type)))
		}
		ms[i] = newMember(t, f, inner)
		shapes[i] = f.Name + ": " + inner.shape
		parts[i] = part{"." + f.Name, inner, f.omitEmpty || canBeNil(t, f.Index)}
	}
	ms.orderByName()
	f := form{shape: "{" + strings.Join(shapes, ", ") + "}", write: ms.write, read: ms.read, parts: parts}
	if len(fields) == 0 && hasPrivateData(t) {
		return opaqueForm(t, f)
	}
	if isTextual(t) { // It borrows that encoding, in which programs that do not notice write it.
		f.exposes = true
		f.read = func(r *Reader, v reflect.Value, depth int) {
			if r.Kind() != KindText {
				ms.read(r, v, depth)
			} else if err := recovering(func() error { readTextual(r, v, depth); return nil }); err != nil {
				r.Fail(fault.Invalidf("want map, got text")) // The lender is a nil pointer.
			}
		}
	} else if !slices.ContainsFunc(ms, func(m member) bool { return m.plain == reflect.Invalid }) {
		f.allPlain = ms
	}
	return f
}

// canBeNil reports whether the field at index can be sent as nil, or lies in an embedded pointer.
func canBeNil(t reflect.Type, index []int) bool {
	for i := range index {
		switch field := t.FieldByIndex(index[:i+1]).Type; field.Kind() {
		case reflect.Pointer, reflect.Slice:
			return true
		case reflect.Map:
			return field.Key().Kind() == reflect.String
		default:
		}
	}
	return false
}

// opaqueForm is for a struct whose data would all be dropped. Only its zero value loses nothing.
func opaqueForm(t reflect.Type, empty form) form {
	f := empty
	f.fault = fault.Invalidf(`Go type %v has only unexported fields: export them, give it methods to marshal and unmarshal it, or leave it out with the tag djinn:"-"`, t)
	f.write = func(b []byte, v reflect.Value, depth int) ([]byte, error) {
		if !v.IsZero() {
			return b, f.fault
		}
		return empty.write(b, v, depth)
	}
	return f
}

func (ms members) write(b []byte, v reflect.Value, depth int) ([]byte, error) {
	if depth >= MaxDepth {
		return b, tooDeep()
	}
	start := len(b)
	b = AppendMap(b, len(ms))
	body, written := len(b), 0
	for i := range ms {
		m := &ms[i]
		field, err := v.Field(m.Index[0]), error(nil)
		if len(m.Index) > 1 {
			field, err = v.FieldByIndexErr(m.Index) // It fails under a nil embedded pointer.
		}
		if err != nil || m.omitEmpty && isEmpty(field) {
			continue
		}
		if b, err = m.form.write(append(b, m.key...), field, depth+1); err != nil {
			return b, inField(m.Name, err)
		}
		written++
	}
	if body == start+1 {
		b[start] = fixMap | byte(written)
	} else if written < len(ms) {
		var header [5]byte
		b = slices.Replace(b, start, body, AppendMap(header[:0], written)...)
	}
	return b, nil
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map, reflect.String:
		return v.Len() == 0
	case reflect.Pointer:
		return v.IsNil()
	case reflect.Bool:
		return !v.Bool()
	default:
		return v.IsZero()
	}
}
