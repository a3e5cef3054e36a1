package lookupcmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
)

// An argument gives what to send to a method whose argument has this shape, which is empty if it is not known.
type argument func(argShape) (any, error)

// parseArgument reads what follows the method's name: nothing, one value, or NAME=VALUE pairs.
func parseArgument(words []string) (argument, error) {
	if len(words) == 0 {
		return func(argShape) (any, error) { return nil, nil }, nil
	}
	whole, notJSON := fromJSON(words[0])
	word := strings.TrimSpace(words[0])
	if len(words) == 1 && (word == "null" || strings.IndexAny(word, `{["`) == 0) {
		if notJSON != nil {
			return nil, fmt.Errorf("%w\nput JSON in single quotes, as in '{\"level\":80}', or write level=80", notJSON)
		}
		return func(argShape) (any, error) { return whole, nil }, nil
	}
	// readBare leaves a number or a bool as JSON has it, unless the shape has a use for its spelling.
	readBare := func(shape argShape) (any, error) {
		if notJSON == nil && shape != "text" && shape != "bool" {
			return whole, nil
		}
		return shape.read(words[0])
	}
	return func(shape argShape) (any, error) {
		switch only, isPair := shape.onlyField(), strings.Contains(word, "="); {
		case len(words) > 1:
		case only != "" && !isPair:
			value, err := readBare(shape.member(only))
			return map[string]any{only: value}, err
		case notJSON == nil, shape.isScalar(), shape == "any" && !isPair:
			return readBare(shape)
		}
		fields := map[string]any{}
		for _, word := range words {
			if err := setField(fields, shape, word); err != nil {
				return nil, fault.Invalidf("bad argument %.80q: %w", word, err)
			}
		}
		return fields, nil
	}, nil
}

func fromJSON(text string) (any, error) {
	raw, err := codec.FromJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	return codec.Native(raw), nil
}

// setField adds NAME=VALUE or NAME:=JSON to fields. Dots in the name lead into inner maps,
// and a list may be given one element at a time.
func setField(fields map[string]any, shape argShape, word string) error {
	name, text, ok := strings.Cut(word, "=")
	name, isJSON := strings.CutSuffix(name, ":")
	if !ok || name == "" {
		return fmt.Errorf("want NAME=VALUE or NAME:=JSON; the method takes %s", cmp.Or(shape, "no argument that it describes"))
	}
	if outer, _, dotted := strings.Cut(name, "."); dotted && outer != "" && shape.member(name) == "" {
		if fields[outer] == nil {
			fields[outer] = map[string]any{}
		}
		if inner, ok := fields[outer].(map[string]any); ok {
			return setField(inner, shape.member(outer), word[len(outer)+1:])
		}
		return fmt.Errorf("%s is given twice", outer)
	}
	shape = shape.member(name)
	element, isList := shape.element()
	earlier, isGrowing := fields[name].([]any)
	isElement := isList && !isJSON && !strings.HasPrefix(text, "[")
	var value any
	var err error
	switch {
	case fields[name] != nil && (!isElement || !isGrowing):
		return fmt.Errorf("%s is given twice", name)
	case isJSON:
		value, err = fromJSON(text)
	case isElement:
		value, err = element.read(text)
		value = append(earlier, value)
	default:
		value, err = shape.read(text)
	}
	fields[name] = value
	return err
}

// An argShape is how a method describes its argument, or a part of it, such as "{level: int, tags: [text]}".
type argShape string

// shapeToken is a quoted choice, as Python gives them, or a mark that gives a shape its structure.
var shapeToken = lazy.Regexp(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[][{},]`)

// member returns the shape of a field of a struct or map, or "" if that is not described.
func (s argShape) member(name string) argShape {
	text, isMap := strings.CutPrefix(string(s), "{")
	if !isMap {
		return ""
	}
	if values, ok := strings.CutSuffix(text, ", ...}"); ok {
		return argShape(strings.TrimPrefix(values, "text: "))
	}
	start, depth := 0, 0
	for _, at := range shapeToken().FindAllStringIndex(text, -1) {
		switch mark := text[at[0]]; {
		case depth == 0 && (mark == ',' || mark == '}'):
			if field, shape, _ := strings.Cut(text[start:at[0]], ":"); strings.TrimSpace(field) == name {
				return argShape(strings.TrimSpace(shape))
			}
			start = at[1]
		case mark == '[' || mark == '{':
			depth++
		case mark == ']' || mark == '}':
			depth--
		}
	}
	return ""
}

// onlyField returns the name of the one field of a struct, if that is a plain value. Python describes a single parameter so.
func (s argShape) onlyField() string {
	name, _, _ := strings.Cut(strings.TrimPrefix(string(s), "{"), ":")
	if field := s.member(name); string(s) == "{"+name+": "+string(field)+"}" && (field.isScalar() || field == "any") {
		return name
	}
	return ""
}

// element returns the shape of the elements of a list.
func (s argShape) element() (argShape, bool) {
	inner, isList := strings.CutPrefix(string(s), "[")
	return argShape(strings.TrimSuffix(inner, "]")), isList
}

func (s argShape) isScalar() bool { return s != "" && s != "any" && s[0] != '{' && s[0] != '[' }

var truths = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

// read returns text as a value of the shape. With no better guide, it is JSON if it can be, and otherwise text.
func (s argShape) read(text string) (value any, err error) {
	var ok bool
	var want string
	switch {
	case s == "text", strings.HasPrefix(string(s), "'"):
		return text, nil
	case s == "duration":
		if d, isDuration := duration.Parse(text); isDuration {
			text = d.String() // as a service reads it
		}
		return text, nil
	case s == "int":
		if value, err = strconv.ParseInt(text, 10, 64); err != nil {
			value, err = strconv.ParseUint(text, 10, 64)
		}
		ok, want = err == nil, "a whole number"
	case s == "float":
		value, err = strconv.ParseFloat(text, 64)
		ok, want = err == nil, "a number"
	case s == "bool":
		value, ok = truths[strings.ToLower(text)]
		want = "true or false"
	case s == "time":
		value, ok = codec.ParseTime(text)
		want = "a time such as 2026-01-02T15:04:05Z"
	case s == "bytes":
		if id, isUUID := codec.ParseUUID(text); isUUID {
			return id[:], nil
		}
		return []byte(text), nil
	default:
		if value, err = fromJSON(text); err == nil {
			return value, nil
		}
		value, ok, want = text, strings.IndexAny(string(s), "{[") != 0, "JSON of the shape "+string(s)
	}
	if !ok {
		return nil, fault.Invalidf("%.64q is not %s", text, want)
	}
	return value, nil
}
