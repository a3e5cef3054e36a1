package tuple

import (
	"strconv"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
)

// datum is a value opened for comparison. Bytes, lists and maps are in text too:
// bytes as they are, the others encoded.
type datum struct {
	kind   codec.Kind
	text   string
	number codec.Number
	time   time.Time
}

func readDatum(r *codec.Reader) datum {
	d := datum{kind: r.Kind()}
	switch d.kind {
	case codec.KindText:
		d.text = r.Text()
	case codec.KindInt:
		d.number = codec.IntNumber(r.Int())
	case codec.KindFloat:
		d.number = codec.FloatNumber(r.Float())
	case codec.KindBool:
		d.text = strconv.FormatBool(r.Bool())
	case codec.KindBytes:
		d.text = r.Binary()
	case codec.KindTime:
		d.time = r.Time()
	default:
		d.text = string(r.Raw())
	}
	return d
}

// asNumber returns a number, or the one that text spells in any way.
func (d *datum) asNumber() (codec.Number, bool) {
	if d.kind == codec.KindText {
		return codec.ParseNumber(d.text)
	}
	return d.number, d.kind == codec.KindInt || d.kind == codec.KindFloat
}

// asTime returns a time, or the one that text spells.
func (d *datum) asTime() (time.Time, bool) {
	if d.kind == codec.KindText {
		return codec.ParseTime(d.text)
	}
	return d.time, d.kind == codec.KindTime
}

// operand is the right side of a condition, with what else its text can stand for.
type operand struct {
	datum
	isNumber bool // number is set
	isPlain  bool // it is a number, or the plain spelling of one
	isTime   bool // time is set
}

func newOperand(v Value) operand {
	if v.raw == "" {
		return operand{datum: datum{kind: codec.KindNil}}
	}
	r := codec.NewReader(string(v.raw))
	o := operand{datum: readDatum(&r)}
	o.number, o.isNumber = o.asNumber()
	o.time, o.isTime = o.asTime()
	o.isPlain = o.isNumber && (o.kind != codec.KindText || o.number.SpelledAs(o.text))
	return o
}

// holds tests the tuple whose type is typ and whose fields are next in the reader.
func (r *rule) holds(typ string, fields codec.Reader) bool {
	if typ == "" || !isA(typ, r.typ) {
		return false
	}
	if !seekField(&fields, r.field) {
		return r.op == Absent
	}
	d := readDatum(&fields)
	return r.accepts(&d)
}

func (r *rule) accepts(d *datum) bool {
	if r.version != nil {
		v, ok := d.asVersion()
		return ok && admits(r.op[len(versionPrefix):], v.compare(*r.version))
	}
	switch r.op {
	case Present, Absent:
		return r.op == Present
	case Equal, NotEqual:
		if d.kind == codec.KindArray && r.operand.kind != codec.KindArray {
			return r.anyElement(d) == (r.op == Equal)
		}
		return r.operand.equals(d) == (r.op == Equal)
	case Regexp:
		if d.kind == codec.KindArray {
			return r.anyElement(d)
		}
		return r.finds(d)
	}
	order, ok := r.operand.order(d)
	return ok && admits(r.op, order)
}

// admits reports whether op holds for two values that are in this order.
func admits(op Op, order int) bool {
	switch {
	case order < 0:
		return op == Less || op == LessOrEqual || op == NotEqual
	case order > 0:
		return op == Greater || op == GreaterOrEqual || op == NotEqual
	}
	return op == LessOrEqual || op == GreaterOrEqual || op == Equal
}

// anyElement reports whether an element of list matches the pattern or, with
// no pattern, equals the operand.
func (r *rule) anyElement(list *datum) bool {
	elements := codec.NewReader(list.text)
	for range elements.Array() {
		d := readDatum(&elements)
		if r.pattern != nil && r.finds(&d) || r.pattern == nil && r.operand.equals(&d) {
			return true
		}
	}
	return false
}

// finds applies the pattern to the plain text of a scalar.
func (r *rule) finds(d *datum) bool {
	text, ok := d.plainText()
	return ok && r.pattern.MatchString(text)
}

// plainText returns a scalar as it prints.
func (d *datum) plainText() (string, bool) {
	switch d.kind {
	case codec.KindText, codec.KindBool:
		return d.text, true
	case codec.KindInt:
		n, _ := d.number.Int()
		return strconv.FormatInt(n, 10), true
	case codec.KindFloat:
		return string(codec.SpellFloat(nil, d.number.Float())), true
	case codec.KindTime:
		return d.time.Format(time.RFC3339Nano), true
	default:
		return "", false
	}
}

// equals is "=". Whatever it calls equal must share a term in package index.
func (o *operand) equals(d *datum) bool {
	switch {
	case d.kind == codec.KindInt || d.kind == codec.KindFloat:
		return o.isNumber && o.number == d.number
	case d.kind == codec.KindTime || o.kind == codec.KindTime:
		at, ok := d.asTime()
		return ok && o.isTime && at.Equal(o.time)
	case d.kind == codec.KindText && o.isPlain:
		n, ok := d.asNumber()
		return ok && n == o.number && n.SpelledAs(d.text)
	case d.kind == o.kind:
		return d.text == o.text
	case d.kind == codec.KindText:
		return spells(d.text, &o.datum)
	}
	return o.kind == codec.KindText && spells(o.text, d)
}

// spells reports whether text is the spelling of a bool, or of 16 bytes as a UUID.
func spells(text string, d *datum) bool {
	if d.kind == codec.KindBytes {
		id, ok := codec.ParseUUID(text)
		return ok && string(id[:]) == d.text
	}
	return d.kind == codec.KindBool && text == d.text
}

// order compares d with the operand, if they can be compared.
func (o *operand) order(d *datum) (int, bool) {
	if o.isNumber {
		n, ok := d.asNumber()
		return n.Compare(o.number), ok
	}
	if o.isTime {
		if at, ok := d.asTime(); ok {
			return at.Compare(o.time), true
		}
	}
	return strings.Compare(d.text, o.text), d.kind == codec.KindText && o.kind == codec.KindText
}
