package bus

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/tuple"
)

// MaxMessageSize is the most bytes that a message's encoded fields may take.
const MaxMessageSize = wire.MaxBody

// A Message is what a subscriber receives. Its fields stay encoded until they
// are asked for.
type Message struct {
	Subject string
	// Reply is the subject for answers, or "" if none are wanted.
	Reply string
	// Source names the client that published the message.
	Source uuid.UUID
	// Seq is the source's number for the message. It counts all that the source
	// publishes, so a subscriber to only some of that sees it jump.
	Seq uint64

	// A map of named values, or a list of [name, ID, value].
	body codec.Raw
}

// Decode stores the fields in the struct or map that into points to, as
// [tuple.As] does. Fields that a struct lacks are skipped.
func (m Message) Decode(into any) error {
	named, err := wire.Named(m.body)
	if err != nil {
		return err
	}
	return codec.Unmarshal(named, into)
}

// Fields returns the fields: those of a []Field in its order, and others in order of name.
func (m Message) Fields() ([]Field, error) {
	r := codec.NewKeepingReader(string(m.body))
	var fields []Field
	switch {
	case m.body == "":
		return nil, nil
	case r.Kind() == codec.KindArray:
		for n := r.Array(); n > 0 && r.Err() == nil; n-- {
			if r.Array() != 3 {
				r.Fail(fault.Invalidf("a field is a list of a name, an ID and a value"))
			}
			f := Field{Name: r.Keep(r.Text()), ID: uint16(r.Uint())}
			valueCodec().Read(&r, &f.Value)
			fields = append(fields, f)
		}
	default:
		for n := r.Map(); n > 0 && r.Err() == nil; n-- {
			f := Field{Name: r.Keep(r.Text())}
			valueCodec().Read(&r, &f.Value)
			fields = append(fields, f)
		}
	}
	if err := r.End(); err != nil {
		return nil, fmt.Errorf("message on %s: %w", m.Subject, err)
	}
	return fields, nil
}

// Get returns the value of the field called name, and whether there is one.
func (m Message) Get(name string) (tuple.Value, bool) {
	return m.find(func(f Field) bool { return name != "" && f.Name == name })
}

// GetID returns the value of the field that has this ID, and whether there is one.
func (m Message) GetID(id uint16) (tuple.Value, bool) {
	return m.find(func(f Field) bool { return id != 0 && f.ID == id })
}

func (m Message) find(wanted func(Field) bool) (tuple.Value, bool) {
	fields, _ := m.Fields() // a malformed message has none
	if i := slices.IndexFunc(fields, wanted); i >= 0 {
		return fields[i].Value, true
	}
	return tuple.Value{}, false
}

// FieldsJSON returns the fields as a JSON object. A field with no name appears as
// "#" and its ID, or if it has none, as "@" and its position from 0.
func (m Message) FieldsJSON() ([]byte, error) {
	named, err := wire.Named(m.body)
	if err != nil {
		return nil, err
	}
	return codec.AppendJSON(nil, named)
}

// MarshalJSON returns {"subject":…,"source":…,"seq":…,"fields":{…}}, with "reply" if there is one.
func (m Message) MarshalJSON() ([]byte, error) {
	fields, err := m.FieldsJSON()
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false) // The caller's encoder decides.
	err = encoder.Encode(struct {
		Subject string          `json:"subject"`
		Reply   string          `json:"reply,omitempty"`
		Source  uuid.UUID       `json:"source"`
		Seq     uint64          `json:"seq"`
		Fields  json.RawMessage `json:"fields"`
	}{m.Subject, m.Reply, m.Source, m.Seq, fields})
	return bytes.TrimSpace(b.Bytes()), err
}

var valueCodec = sync.OnceValue(codec.For[tuple.Value])

// A Field is one part of a message. Publish a []Field to give fields IDs, to
// leave them unnamed, or to keep their order.
type Field struct {
	// Name is optional, and unique in the message.
	Name string
	// ID is optional, and unique in the message. Zero means none.
	ID    uint16
	Value tuple.Value
}

// Type returns the kind of the field's value.
func (f Field) Type() tuple.Kind { return f.Value.Kind() }

// Size returns how many bytes the value takes when encoded.
func (f Field) Size() int {
	encoded, _ := valueCodec().Append(nil, f.Value) // every Value can be encoded
	return len(encoded)
}

// Count returns the number of elements of a list or map, and 1 for any other value.
func (f Field) Count() int {
	if kind := f.Type(); kind != tuple.KindList && kind != tuple.KindMap {
		return 1
	}
	n := 0
	for range f.Value.Elements() {
		n++
	}
	for range f.Value.Fields() {
		n++
	}
	return n
}

// withBody passes use the body of a message with these fields. For a struct or a
// map, that lies in a buffer which is reused once use returns.
func withBody(fields any, use func(codec.Raw) error) (err error) {
	switch fields.(type) {
	case Message, []Field, json.RawMessage, tuple.Tuple:
	default:
		used := false
		codec.LendCanonical(fields, func(body codec.Raw) {
			if r := codec.NewReader(string(body)); r.Kind() == codec.KindMap {
				used, err = true, use(body)
			}
		})
		if used {
			return err
		}
	}
	body, err := encode(fields)
	if err != nil {
		return err
	}
	return use(body)
}

// encode returns the body of a message with these fields.
func encode(fields any) (codec.Raw, error) {
	switch fields := fields.(type) {
	case Message:
		return fields.body, nil
	case []Field:
		return encodeList(fields)
	case json.RawMessage:
		return wire.BodyFromJSON(fields)
	}
	encoded, err := codec.Marshal(fields)
	if err != nil {
		return "", err
	}
	r := codec.NewReader(string(encoded))
	if t, ok := fields.(tuple.Tuple); ok && !t.IsZero() {
		r.Array()
		r.Skip() // The subject stands in for the type.
	}
	return wire.ReadBody(&r)
}

func encodeList(fields []Field) (codec.Raw, error) {
	b := codec.AppendArray(nil, len(fields))
	keys := make(map[string]bool, 2*len(fields))
	for _, f := range fields {
		id := "#" + strconv.Itoa(int(f.ID))
		switch {
		case strings.HasPrefix(f.Name, "#") || strings.HasPrefix(f.Name, "@"):
			return "", fault.Invalidf(`bad field name %.64q: "#" and "@" start the keys of unnamed fields`, f.Name)
		case f.Name != "" && keys[f.Name]:
			return "", fault.Invalidf("two fields are called %.64q", f.Name)
		case f.ID != 0 && keys[id]:
			return "", fault.Invalidf("two fields have the ID %d", f.ID)
		}
		keys[f.Name], keys[id] = true, true
		b = codec.AppendUint(codec.AppendString(codec.AppendArray(b, 3), f.Name), uint64(f.ID))
		b, _ = valueCodec().Append(b, f.Value) // every Value can be encoded
	}
	if _, err := wire.Named(codec.Raw(b)); err != nil {
		return "", err
	}
	return codec.Raw(b), nil
}
