package tuple

import (
	"bytes"
	"encoding/json"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// On the wire a tuple is [type, {fields}], a condition is
// [type, field, operator, operand], and a template is [type, [conditions]].
// Nil is the zero value of each.
func init() {
	codec.Define(codec.Codec[Tuple]{Append: appendTuple, Read: readTuple})
	codec.Define(codec.Codec[Value]{Append: appendValue, Read: readValue})
	codec.Define(codec.Codec[Condition]{Append: appendCondition, Read: readCondition})
	codec.Define(codec.Codec[Template]{Append: appendTemplate, Read: readTemplate})
}

func appendTuple(b []byte, t Tuple) ([]byte, error) {
	if err := t.Err(); err != nil {
		return b, err
	}
	return codec.AppendRaw(b, codec.Raw(t.raw)), nil
}

func readTuple(r *codec.Reader, t *Tuple) {
	if *t = (Tuple{}); r.Nil() {
		return
	}
	if r.Trusts() {
		t.raw = string(r.KeptRaw())
		return
	}
	if !isASCIIWord(r.Label()) {
		r.Fail(checkHead(*r))
	}
	t.raw = string(readCanonical(r, "tuple size", -1))
}

// checkHead reports what is wrong with the start of a tuple.
func checkHead(r codec.Reader) error {
	if r.Array() != 2 || r.Kind() != codec.KindText {
		return fault.Invalidf("a tuple is a list of a type and a map of fields")
	}
	if err := checkType(r.Text()); err != nil {
		return err
	}
	if kind := r.Kind(); kind != codec.KindMap {
		return fault.Invalidf("a tuple's fields must be a map or JSON object, not %v", kind)
	}
	return nil
}

// readCanonical refuses a value that is too big before doing any work on it.
func readCanonical(r *codec.Reader, limit string, depth int) codec.Raw {
	if r.Len() > MaxSize {
		ahead := *r
		if size := len(ahead.Raw()); size > MaxSize {
			r.Fail(fault.Limit(limit, size, MaxSize))
		}
	}
	raw := r.Canonical(depth)
	if len(raw) > MaxSize { // Floats may have been widened.
		r.Fail(fault.Limit(limit, len(raw), MaxSize))
		return ""
	}
	return codec.Raw(r.Keep(string(raw)))
}

func appendValue(b []byte, v Value) ([]byte, error) { return codec.AppendRaw(b, v.raw), nil }

func readValue(r *codec.Reader, v *Value) {
	if *v = (Value{}); !r.Nil() {
		v.raw = readCanonical(r, "value size", 1)
	}
}

func appendCondition(b []byte, c Condition) ([]byte, error) {
	if err := c.Err(); err != nil {
		return b, err
	}
	b = codec.AppendString(codec.AppendArray(b, 4), c.rule.typ)
	b = codec.AppendString(codec.AppendString(b, c.rule.field), string(c.rule.op))
	return appendValue(b, c.rule.value)
}

func readCondition(r *codec.Reader, c *Condition) {
	if *c = (Condition{}); r.Nil() {
		return
	}
	if r.Array() != 4 {
		r.Fail(fault.Invalidf("a condition is a list of a type, a field, an operator and an operand"))
	}
	typ, field, op := r.Keep(r.Text()), r.Keep(r.Text()), Op(r.Keep(r.Text()))
	var operand Value
	if readValue(r, &operand); r.Err() == nil {
		*c = compile(typ, field, op, operand)
		r.Fail(c.Err())
	}
}

func appendTemplate(b []byte, t Template) (_ []byte, err error) {
	if t.err != nil {
		return b, t.err
	}
	b = codec.AppendArray(codec.AppendString(codec.AppendArray(b, 2), t.typ), len(t.conditions))
	for _, c := range t.conditions {
		if b, err = appendCondition(b, c); err != nil {
			return b, err
		}
	}
	return b, nil
}

func readTemplate(r *codec.Reader, t *Template) {
	if *t = (Template{}); r.Nil() {
		return
	}
	if r.Array() != 2 {
		r.Fail(fault.Invalidf("a template is a list of a type and its conditions"))
	}
	*t = Type(r.Keep(r.Text()))
	r.Fail(t.err)
	if n := r.Array(); n > MaxConditions {
		r.Fail(fault.Limit("conditions", n, MaxConditions))
	} else if n > 0 {
		t.conditions = make([]Condition, n)
	}
	for i := range t.conditions {
		readCondition(r, &t.conditions[i])
		r.Fail(t.conditions[i].Err())
	}
	t.err = r.Err()
}

// jsonOf relies on every canonical value having a JSON form.
func jsonOf(raw codec.Raw) []byte {
	b, _ := codec.AppendJSON(make([]byte, 0, 2*len(raw)), raw)
	return b
}

// FromJSON returns the tuple of type typ whose fields are a JSON object.
func FromJSON(typ string, fields []byte) (Tuple, error) {
	raw, err := codec.FromJSON(fields)
	if err != nil {
		return Tuple{}, err
	}
	return build(typ, raw)
}

// FieldsJSON returns t's fields as a JSON object, or null if t has no type.
func (t Tuple) FieldsJSON() []byte { return jsonOf(t.rawFields()) }

// MarshalJSON returns {"type":"Job","fields":{"frame":7}}, or null for the zero Tuple.
func (t Tuple) MarshalJSON() ([]byte, error) {
	if t.Type() == "" {
		return []byte("null"), t.Err()
	}
	b := append([]byte(`{"type":"`+t.Type()+`","fields":`), t.FieldsJSON()...)
	return append(b, '}'), nil
}

// UnmarshalJSON reads what MarshalJSON writes. Any other member is an error,
// since it is likely to be a field in the wrong place.
func (t *Tuple) UnmarshalJSON(data []byte) (err error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &members); err != nil {
		return fault.Invalidf("bad tuple JSON: %w", err)
	}
	if members == nil {
		*t = Tuple{}
		return nil
	}
	const shape = `a tuple is {"type":"NAME","fields":{...}}`
	for name := range members {
		if name != "type" && name != "fields" {
			return fault.Invalidf("unknown member %.64q: %s", name, shape)
		}
	}
	var typ string
	if json.Unmarshal(members["type"], &typ) != nil {
		return fault.Invalidf("no type name: %s", shape)
	}
	if fields, ok := members["fields"]; ok {
		*t, err = FromJSON(typ, fields)
	} else {
		*t, err = New(typ, nil)
	}
	return err
}

// MarshalJSON returns v as JSON. Bytes are {"$bytes":"base64"}, times {"$time":"RFC 3339"},
// and floats that are not finite {"$float":"NaN"}, {"$float":"+Inf"} or {"$float":"-Inf"}.
func (v Value) MarshalJSON() ([]byte, error) { return v.raw.MarshalJSON() }

// UnmarshalJSON reads what MarshalJSON writes.
func (v *Value) UnmarshalJSON(data []byte) error {
	raw, err := codec.FromJSON(data)
	if err != nil {
		return err
	}
	return codec.Unmarshal(raw, v)
}
