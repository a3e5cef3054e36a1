package tuple

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// Op is the operator of a Condition.
type Op string

// The operators. A tuple that lacks the field fails all of them but Absent.
const (
	Equal          Op = "="  // On a list, "contains".
	NotEqual       Op = "!=" // On a list, "does not contain".
	Less           Op = "<"
	LessOrEqual    Op = "<="
	Greater        Op = ">"
	GreaterOrEqual Op = ">="
	Regexp         Op = "~"      // RE2, unanchored. On a list, any element.
	Present        Op = "?"      // Takes no operand.
	Absent         Op = "absent" // Takes no operand. It is written "!field?".
)

// The operators that compare versions, by which 1.9 < 1.10.2-rc.1 < 1.10.2. They are
// written as in "fw:>=v1.9", and their operand is text. A field that is no version fails all of them.
const (
	VersionEqual          Op = versionPrefix + Equal
	VersionNotEqual       Op = versionPrefix + NotEqual
	VersionLess           Op = versionPrefix + Less
	VersionLessOrEqual    Op = versionPrefix + LessOrEqual
	VersionGreater        Op = versionPrefix + Greater
	VersionGreaterOrEqual Op = versionPrefix + GreaterOrEqual
)

const maxPattern = 1024

// Condition is a test of one field, ready to run. The zero Condition is an error.
type Condition struct {
	rule *rule
	_    [0]func() // Equal conditions need not share a rule, so == would mislead.
}

type rule struct {
	typ, field string
	op         Op
	value      Value
	operand    operand
	pattern    *regexp.Regexp
	version    *version
	err        error
}

var noRule = &rule{err: fault.Invalidf("empty condition")}

func (c Condition) get() *rule {
	if c.rule == nil {
		return noRule
	}
	return c.rule
}

// Compare returns the condition "field op value", taking field and value
// literally, so that programs need not build text for [ParseCondition].
// With [Present] and [Absent], value is nil. Any error is kept; see [Condition.Err].
func Compare(field string, op Op, value any) Condition {
	v, err := ValueOf(value)
	if err != nil {
		return Condition{rule: &rule{err: fmt.Errorf("condition on %.64q: %w", field, err)}}
	}
	return compile("", field, op, v)
}

// In returns c for tuples of type typ alone, as Location is in "Location.room=201".
func (c Condition) In(typ string) Condition {
	if c.Err() != nil {
		return c
	}
	return compile(typ, c.rule.field, c.rule.op, c.rule.value)
}

func compile(typ, field string, op Op, value Value) Condition {
	r := &rule{typ: typ, field: field, op: op, value: value, operand: newOperand(value)}
	if err := r.prepare(); err != nil {
		r = &rule{err: fmt.Errorf("condition on %.64q: %w", field, err)}
	}
	return Condition{rule: r}
}

func (r *rule) prepare() (err error) {
	if !utf8.ValidString(r.field) {
		return fault.Invalidf("the field name is not valid UTF-8")
	}
	if r.typ != "" {
		if err := checkType(r.typ); err != nil {
			return err
		}
	}
	kind, suits := r.operand.kind, false
	switch r.op {
	case Equal, NotEqual:
		suits = kind != codec.KindNil
	case Less, LessOrEqual, Greater, GreaterOrEqual:
		suits = r.operand.isNumber || kind == codec.KindText || kind == codec.KindTime
	case Present, Absent:
		suits = kind == codec.KindNil
	case Regexp:
		suits = kind == codec.KindText
	case VersionEqual, VersionNotEqual, VersionLess, VersionLessOrEqual, VersionGreater, VersionGreaterOrEqual:
		return r.prepareVersion()
	default:
		return fault.Invalidf("unknown operator %.16q", r.op)
	}
	if f, ok := codec.NonFinite(r.value.raw); ok && !suits {
		return fault.Invalidf("%q cannot take the operand %v: only = and != can", r.op, f)
	}
	if !suits {
		return fault.Invalidf("%q cannot take an operand that is %v", r.op, kind)
	}
	if r.op != Regexp {
		return nil
	}
	if size := len(r.operand.text); size > maxPattern {
		return fault.Limit("pattern length", size, maxPattern)
	}
	if r.pattern, err = regexp.Compile(r.operand.text); err != nil {
		return fault.Invalidf("%w", err)
	}
	return nil
}

// prepareVersion takes only text, since the number 1.10 is 1.1.
func (r *rule) prepareVersion() error {
	if r.operand.kind != codec.KindText {
		return fault.Invalidf(`a version is text, such as "1.10.2", not %v`, r.operand.kind)
	}
	v, ok := parseVersion(r.operand.text)
	if !ok && !strings.ContainsAny(r.operand.text, "0123456789") {
		return fault.Invalidf("%.64q is neither JSON, which puts text in double quotes, nor a version; for plain text, leave out the colon", r.operand.text)
	}
	if !ok {
		return fault.Invalidf("%.64q is not a version: write numbers with dots, as in v1.9 or v1.10.2-rc.1", r.operand.text)
	}
	r.version = &v
	return nil
}

// Err says why the condition could not be made. A condition with an error
// matches nothing, and passes the error to any template that it joins.
func (c Condition) Err() error { return c.get().err }

// TupleType returns the tuple type that c is limited to, or "" for any.
func (c Condition) TupleType() string { return c.get().typ }

// Field returns the name of the field that c tests.
func (c Condition) Field() string { return c.get().field }

// Op returns the operator.
func (c Condition) Op() Op { return c.get().op }

// Operand returns what the field is compared with. A parsed operand is text,
// unless it was given as JSON.
func (c Condition) Operand() Value { return c.get().value }

// Matches reports whether t is of c's tuple type and its field passes the test.
func (c Condition) Matches(t Tuple) bool { return c.get().holds(t.open()) }

// MatchesText reports whether a field that held s would pass the test.
func (c Condition) MatchesText(s string) bool {
	return c.get().accepts(&datum{kind: codec.KindText, text: s})
}
