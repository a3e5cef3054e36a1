package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

// JSON has no bytes or times, so an object with one of these keys stands for
// them. A map's own key of that spelling gains a "$" in JSON.
const (
	bytesTag = "$bytes"
	timeTag  = "$time"
)

func resemblesTag(key string) bool {
	word := strings.TrimLeft(key, "$")
	return word != key && (word == bytesTag[1:] || word == timeTag[1:])
}

// MarshalJSON is AppendJSON.
func (v Raw) MarshalJSON() ([]byte, error) { return AppendJSON(nil, v) }

// UnmarshalJSON is FromJSON.
func (v *Raw) UnmarshalJSON(data []byte) (err error) {
	*v, err = FromJSON(data)
	return err
}

// FromJSON encodes one JSON value. A number with a point or an exponent is a
// float, any other keeps all 64 bits, and a null member is left out.
func FromJSON(data []byte) (Raw, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) {
		return "", fault.Invalidf("bad JSON: not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var parsed any
	if err := decoder.Decode(&parsed); err != nil {
		return "", fault.Invalidf("bad JSON: %w", err)
	}
	if rest := bytes.TrimSpace(data[decoder.InputOffset():]); len(rest) > 0 {
		return "", fault.Invalidf("bad JSON: %.20q follows the value", rest)
	}
	b, err := appendParsed(make([]byte, 0, len(data)), parsed, 0)
	if err != nil {
		return "", err
	}
	return Raw(b), nil
}

func appendParsed(b []byte, parsed any, depth int) (_ []byte, err error) {
	switch v := parsed.(type) {
	case json.Number:
		return appendNumber(b, string(v))
	case map[string]any:
		return appendObject(b, v, depth)
	case []any:
		if depth >= MaxDepth {
			return b, tooDeep()
		}
		b = AppendArray(b, len(v))
		for i, elem := range v {
			if b, err = appendParsed(b, elem, depth+1); err != nil {
				return b, inElement(i, err)
			}
		}
		return b, nil
	}
	return Append(b, parsed)
}

func appendNumber(b []byte, s string) ([]byte, error) {
	if strings.ContainsAny(s, ".eE") {
		if f, err := strconv.ParseFloat(s, 64); err == nil {
			return AppendFloat(b, f), nil
		}
	} else if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return AppendInt(b, n), nil
	} else if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return AppendUint(b, n), nil
	}
	return b, fault.Invalidf("number %.64s does not fit in 64 bits", s)
}

func appendObject(b []byte, object map[string]any, depth int) (_ []byte, err error) {
	maps.DeleteFunc(object, func(_ string, v any) bool { return v == nil })
	if object[bytesTag] != nil || object[timeTag] != nil {
		return appendTagged(b, object)
	}
	if depth >= MaxDepth {
		return b, tooDeep()
	}
	b = AppendMap(b, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name := key
		if resemblesTag(key) {
			name = key[1:]
		}
		if b, err = appendParsed(AppendString(b, name), object[key], depth+1); err != nil {
			return b, inField(name, err)
		}
	}
	return b, nil
}

func appendTagged(b []byte, object map[string]any) ([]byte, error) {
	if text, ok := object[bytesTag].(string); ok && len(object) == 1 {
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return b, fault.Invalidf("%s: %w", bytesTag, err)
		}
		return AppendBytes(b, data), nil
	}
	if text, ok := object[timeTag].(string); ok && len(object) == 1 {
		at, ok := ParseTime(text)
		if !ok {
			return b, fault.Invalidf("%s: %.64q is not an RFC 3339 time", timeTag, text)
		}
		return AppendTime(b, at), nil
	}
	return b, fault.Invalidf("%s or %s must be its object's only member, and hold text", bytesTag, timeTag)
}

// AppendJSON appends v as JSON that FromJSON reads back, with the stand-ins of Portable.
func AppendJSON(b []byte, v Raw) ([]byte, error) {
	if v == "" {
		return append(b, "null"...), nil
	}
	if err := Check(string(v), MaxFrameDepth); err != nil {
		return b, err
	}
	r := NewReader(string(v))
	b = r.appendJSON(b)
	return b, r.err
}

func (r *Reader) appendJSON(b []byte) []byte {
	t := r.next()
	if t.big {
		return strconv.AppendUint(b, t.n, 10)
	}
	if t.needsStandIn() {
		standIn := NewReader(string(t.appendStandIn(nil)))
		return standIn.appendJSON(b)
	}
	if r.Fail(t.check()); r.err != nil {
		return b
	}
	switch t.kind {
	case KindBool:
		return strconv.AppendBool(b, t.n == 1)
	case KindInt:
		return strconv.AppendInt(b, int64(t.n), 10)
	case KindFloat:
		return SpellFloat(b, t.float())
	case KindText:
		return appendQuoted(b, t.body)
	case KindBytes:
		b = base64.StdEncoding.AppendEncode(append(b, `{"`+bytesTag+`":"`...), []byte(t.body))
		return append(b, `"}`...)
	case KindTime:
		return append(t.time().AppendFormat(append(b, `{"`+timeTag+`":"`...), time.RFC3339Nano), `"}`...)
	case KindArray:
		return append(r.appendJSONContents(append(b, '['), t), ']')
	case KindMap:
		return append(r.appendJSONContents(append(b, '{'), t), '}')
	default:
		return append(b, "null"...)
	}
}

func (r *Reader) appendJSONContents(b []byte, container token) []byte {
	for i := range container.n {
		if i > 0 {
			b = append(b, ',')
		}
		if container.kind == KindMap {
			key := r.validText()
			if resemblesTag(key) {
				key = "$" + key
			}
			b = append(appendQuoted(b, key), ':')
		}
		b = r.appendJSON(b)
	}
	return b
}

// appendQuoted differs from encoding/json in escaping every control character,
// which terminals would obey, and in leaving HTML to the encoder that embeds it.
func appendQuoted(b []byte, s string) []byte {
	b = append(b, '"')
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', byte(c))
		case c == '\n':
			b = append(b, `\n`...)
		case c == '\t':
			b = append(b, `\t`...)
		case unicode.IsControl(c):
			b = fmt.Appendf(b, `\u%04x`, c)
		default:
			b = utf8.AppendRune(b, c)
		}
	}
	return append(b, '"')
}
