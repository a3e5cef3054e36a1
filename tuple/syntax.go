package tuple

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	operatorBytes = "=!<>~?"
	bareAttribute = "Attr"
)

// spellings lists what people type for each operator, longer before shorter.
var spellings = []struct {
	text string
	op   Op
}{
	{"==", Equal}, {"!=", NotEqual}, {"<>", NotEqual}, {"<=", LessOrEqual}, {">=", GreaterOrEqual},
	{"=", Equal}, {"<", Less}, {">", Greater}, {"~", Regexp}, {"?", Present}, {"!?", Absent},
}

var errNoOperator = errors.New("no operator")

// target is the part of a condition or attribute that precedes the operator.
type target struct {
	typ, field string
	isJSON     bool // a colon follows the field
}

// cutTarget reads [TYPE.]FIELD[:] and returns the rest, from the operator on.
func cutTarget(s string) (t target, rest string, err error) {
	s = strings.TrimLeftFunc(s, unicode.IsSpace)
	dot := strings.IndexAny(s, `."`+operatorBytes)
	hasType := dot >= 0 && s[dot] == '.'
	if hasType {
		t.typ, s = s[:dot], s[dot+1:]
	}
	quoted := strings.HasPrefix(s, `"`)
	if quoted {
		literal, err := strconv.QuotedPrefix(s)
		if err != nil {
			return t, "", errors.New("the field name is badly quoted")
		}
		t.field, _ = strconv.Unquote(literal) // QuotedPrefix has checked it.
		s = s[len(literal):]
	}
	end := strings.IndexAny(s, operatorBytes)
	if end < 0 {
		return t, "", errNoOperator
	}
	name, isJSON := strings.CutSuffix(s[:end], ":")
	switch name = strings.TrimSpace(name); {
	case quoted && name != "":
		return t, "", fmt.Errorf("%q follows the quoted field name", name)
	case !quoted && name == "":
		return t, "", errors.New("no field name")
	case !quoted:
		t.field = name
	}
	t.isJSON = isJSON
	if hasType {
		if err := checkType(t.typ); err != nil {
			return t, "", fmt.Errorf("%w (put a field name with a dot in double quotes)", err)
		}
	}
	return t, s[end:], nil
}

// ParseCondition reads a condition such as "ppm>=20", "name~^HP", "color!=no",
// "duplex?", "!duplex?" (absent), "fw:>=v1.9" (as versions) or "Location.room=201".
//
// What precedes the first dot is a tuple type. Spaces around the operator and
// the operand are dropped. Double quotes, with Go's escapes, protect a field name
// or an operand. A colon before the operator makes the operand JSON, as in "size:=[4,3]",
// or a version if it starts with v.
func ParseCondition(s string) (Condition, error) {
	if field, negated := strings.CutPrefix(strings.TrimSpace(s), "!"); negated && !strings.HasPrefix(field, "=") {
		return parseAbsent(s, field)
	}
	t, rest, err := cutTarget(s)
	if errors.Is(err, errNoOperator) {
		return Condition{}, fault.Invalidf("%.80q is not a condition: it has no operator (=, !=, <, <=, >, >=, ~ or ?). "+
			"A shell takes an unquoted < or > for itself, so quote conditions, as in 'ppm>=20'", s)
	}
	var op Op
	var operand Value
	if err == nil {
		op, operand, err = parseTest(rest, t.isJSON)
	}
	if err != nil {
		return Condition{}, badSyntax("condition", s, err)
	}
	c := compile(t.typ, t.field, op, operand)
	return c, c.Err()
}

// parseAbsent reads the field that follows the "!" of s. Its "?" may be left out.
func parseAbsent(s, field string) (Condition, error) {
	t, rest, err := cutTarget(strings.TrimSuffix(field, "?") + "?")
	if err == nil && rest != "?" {
		err = errors.New(`"!" goes before a field alone, as in '!duplex?'; for another value, write 'color!=no'`)
	}
	if err != nil {
		return Condition{}, badSyntax("condition", s, err)
	}
	c := compile(t.typ, t.field, Absent, Value{})
	return c, c.Err()
}

func badSyntax(what, s string, cause error) error {
	if errors.Is(cause, ErrLimit) {
		return fmt.Errorf("%s %.80q: %w", what, s, cause)
	}
	return fault.Invalidf("bad %s %.80q: %w", what, s, cause)
}

// parseTest reads an operator and its operand.
func parseTest(s string, isJSON bool) (op Op, v Value, err error) {
	for _, spelling := range spellings {
		if rest, ok := strings.CutPrefix(s, spelling.text); ok {
			op, s = spelling.op, strings.TrimSpace(rest)
			break
		}
	}
	switch {
	case op == "":
		err = errors.New(`"!" must be followed by "=", or go before the field, as in '!duplex?'`)
	case op == Present || op == Absent:
		if s != "" {
			err = errors.New(`nothing may follow "?"`)
		}
	case isJSON && op != Regexp && strings.HasPrefix(strings.ToLower(s), "v"):
		op = versionPrefix + op
		v, err = ValueOf(s)
	case isJSON:
		err = v.UnmarshalJSON([]byte(s))
		if _, isVersion := parseVersion(s); err != nil && isVersion && op != Regexp {
			err = fmt.Errorf("a version starts with v, as in :%sv%s", op, s)
		}
	case s == "" && op != Equal && op != NotEqual:
		err = fmt.Errorf("nothing follows %q", op)
	default:
		if s, err = unquote(s); err == nil {
			v, err = ValueOf(s)
		}
	}
	return op, v, err
}

func isQuoted(s string) bool {
	return len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'')
}

func unquote(s string) (string, error) {
	if !isQuoted(s) {
		return s, nil
	}
	if s[0] == '\'' {
		return s[1 : len(s)-1], nil
	}
	text, err := strconv.Unquote(s)
	if err != nil {
		return "", errors.New(`the operand is badly quoted: inside double quotes, write \\ and \"`)
	}
	return text, nil
}

// String returns c as text that ParseCondition reads as the same test.
func (c Condition) String() string {
	r := c.get()
	if r.err != nil {
		return "<" + r.err.Error() + ">"
	}
	s := r.field
	if s == "" || strings.ContainsAny(s, `.:"`+operatorBytes) || isUnsafe(s) {
		s = strconv.Quote(s)
	}
	if r.typ != "" {
		s = r.typ + "." + s
	}
	if r.op == Absent {
		return "!" + s + "?"
	}
	if r.version != nil {
		return s + ":" + string(r.op[len(versionPrefix):]) + "v" + strings.TrimLeft(r.operand.text, "vV")
	}
	switch kind := r.value.Kind(); kind {
	case KindNull:
		return s + string(r.op)
	case KindText:
		text := r.operand.text
		if text == "" || strings.ContainsAny(text[:1], "=>") || isQuoted(text) || isUnsafe(text) {
			text = strconv.Quote(text)
		}
		return s + string(r.op) + text
	case KindBool, KindInt:
		return s + string(r.op) + r.value.String()
	default:
		return s + ":" + string(r.op) + string(jsonOf(r.value.raw))
	}
}

// isUnsafe reports whether s would be trimmed, or could act on a terminal.
func isUnsafe(s string) bool {
	return s != strings.TrimSpace(s) || strings.ContainsFunc(s, func(c rune) bool { return !strconv.IsPrint(c) })
}

// ParseAttributes reads arguments such as ppm=30 (text, taken as it is),
// ppm:=30 (JSON) and Location.room=201. It returns one tuple for each type, in
// order of first mention. A field with no type belongs to the type Attr.
func ParseAttributes(args ...string) ([]Tuple, error) {
	var types []string
	fields := map[string]Fields{}
	for _, arg := range args {
		t, value, err := parseAttribute(arg)
		if _, repeated := fields[t.typ][t.field]; err == nil && repeated {
			err = errors.New(`the field is given twice; write a list as name:='["a","b"]'`)
		}
		if err != nil {
			return nil, badSyntax("attribute", arg, err)
		}
		if fields[t.typ] == nil {
			types, fields[t.typ] = append(types, t.typ), Fields{}
		}
		fields[t.typ][t.field] = value
	}
	var tuples []Tuple
	for _, typ := range types {
		t, err := New(typ, fields[typ])
		if err != nil {
			return nil, fmt.Errorf("attributes of %s: %w", typ, err)
		}
		tuples = append(tuples, t)
	}
	return tuples, nil
}

func parseAttribute(arg string) (t target, v Value, err error) {
	t, rest, err := cutTarget(arg)
	if err != nil && !errors.Is(err, errNoOperator) {
		return t, v, err
	}
	text, ok := strings.CutPrefix(rest, "=")
	if !ok {
		return t, v, errors.New("want NAME=TEXT or NAME:=JSON")
	}
	if t.typ == "" {
		t.typ = bareAttribute
	}
	if t.isJSON {
		err = v.UnmarshalJSON([]byte(text))
	} else {
		v, err = ValueOf(text)
	}
	return t, v, err
}
