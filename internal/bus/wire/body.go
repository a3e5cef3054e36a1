package wire

import (
	"strconv"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// A message's body is a map of named values, or a list of [name, ID, value].

const emptyBody codec.Raw = "\x80"

// ReadBody reads a map, or nil, as the body of a message.
func ReadBody(r *codec.Reader) (codec.Raw, error) {
	if r.Len() > MaxBody {
		return "", fault.Limit("message size", r.Len(), MaxBody)
	}
	if r.Len() == 0 || r.Nil() {
		return emptyBody, nil
	}
	if kind := r.Kind(); kind != codec.KindMap {
		return "", fault.Invalidf(`a message's fields must be a struct, a map or a JSON object such as {"value":21.5}, not %v`, kind)
	}
	again := *r
	body := r.Canonical(0)
	if r.Err() != nil { // Few bodies need this pass.
		if raw := again.Raw(); again.End() == nil {
			*r = codec.NewReader(string(codec.Portable(raw)))
			body = r.Canonical(0)
		}
	}
	return body, r.End()
}

// BodyFromJSON returns the body whose fields are a JSON object.
func BodyFromJSON(object []byte) (codec.Raw, error) {
	raw, err := codec.FromJSON(object)
	if err != nil {
		return "", err
	}
	r := codec.NewReader(string(raw))
	return ReadBody(&r)
}

// Named returns a body as a map. The key of a field with no name is "#" and its
// ID, or failing that "@" and its position.
func Named(body codec.Raw) (codec.Raw, error) {
	r := codec.NewReader(string(body))
	switch {
	case body == "":
		return emptyBody, nil
	case r.Kind() == codec.KindMap:
		return body, nil
	}
	n := r.Array()
	named := codec.AppendMap(nil, n)
	for i := 0; i < n && r.Err() == nil; i++ {
		if r.Array() != 3 {
			r.Fail(fault.Invalidf("a field is a list of a name, an ID and a value"))
		}
		name, id := r.Text(), r.Uint()
		switch {
		case !utf8.ValidString(name):
			r.Fail(fault.Invalidf("bad field name %.64q: it is not UTF-8", name))
		case name == "" && id != 0:
			name = "#" + strconv.FormatUint(id, 10)
		case name == "":
			name = "@" + strconv.Itoa(i)
		}
		named = codec.AppendRaw(codec.AppendString(named, name), r.Raw())
	}
	return codec.Raw(named), r.End()
}
