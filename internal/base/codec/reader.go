package codec

import (
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
)

// Reader reads encoded values in order. Results alias the input unless a
// method says otherwise. Nil reads as the zero value of any type. After the
// first error every method returns zero, so callers check Err once, at the end.
// A copy of a Reader goes on independently from the same place.
type Reader struct {
	input string
	// at is a number, since moving a pointer would wake the collector. An error moves it to the end.
	at     int
	err    error
	spent  int  // bytes that the mapper has allocated
	strict bool // the mapper refuses unknown fields
	keeps  bool // decoded values must not hold on to the input
	trusts bool // the tuples in the input have been checked before
	isUTF8 bool // so have its texts
}

// NewReader returns a Reader of data.
func NewReader(data string) Reader { return Reader{input: data} }

// NewTrustingReader is NewReader for data that this process has already read
// without an error, and whose tuples were canonical. It does not check texts and tuples again.
func NewTrustingReader(data string) Reader { return Reader{input: data, trusts: true, isUTF8: true} }

// Trusts reports whether r came from NewTrustingReader.
func (r *Reader) Trusts() bool { return r.trusts }

func (r *Reader) rest() string { return r.input[r.at:] }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.input) - r.at }

// End is Err for a caller that has read everything: bytes left over are an error.
func (r *Reader) End() error {
	if r.Len() > 0 {
		r.Fail(fault.Invalidf("%d stray bytes after the encoded value", r.Len()))
	}
	return r.err
}

// Fail stops the Reader with err, unless err is nil or it has already stopped.
func (r *Reader) Fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.at = err, len(r.input)
	}
}

// expect consumes a token of the given kind. Anything else gives the zero token.
func (r *Reader) expect(kind Kind) token { return r.require(r.next(), kind) }

func (r *Reader) require(t token, kind Kind) token {
	if t.kind == kind {
		return t
	}
	if t.kind != KindNil && r.err == nil {
		r.Fail(fault.Invalidf("want %v, got %v", kind, t.kind))
	}
	return token{}
}

// Kind returns the kind of the next value without consuming it, or
// KindInvalid if there is none.
func (r *Reader) Kind() Kind {
	if r.Len() == 0 {
		return KindInvalid
	}
	if _, end := shortText(r.rest()); end > 0 {
		return KindText
	}
	if r.input[r.at]&^0x0f == fixMap && 2*int(r.input[r.at]&0x0f) < r.Len() {
		return KindMap
	}
	ahead := Reader{input: r.rest()}
	return ahead.next().kind
}

// Nil consumes the next value if it is nil, and reports whether it was.
func (r *Reader) Nil() bool {
	if r.Len() == 0 || r.input[r.at] != codeNil {
		return false
	}
	r.at++
	return true
}

// Bool reads a bool.
func (r *Reader) Bool() bool { return r.expect(KindBool).n == 1 }

// integer reads an int or a whole float.
func (r *Reader) integer() token {
	t := r.next()
	if t.kind != KindFloat {
		return r.require(t, KindInt)
	}
	switch f := t.float(); {
	case f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64:
		r.Fail(fault.Invalidf("want int, got %v", f))
		return token{}
	case f < 0:
		return token{kind: KindInt, n: uint64(int64(f))}
	default:
		return token{kind: KindInt, n: uint64(f), big: f >= 1<<63}
	}
}

// Int reads an int, or a float that is whole.
func (r *Reader) Int() int64 {
	if data := r.rest(); data != "" && (data[0] < fixMap || data[0]-uint1 < 3) {
		return int64(r.Uint())
	}
	t := r.integer()
	if t.big {
		r.Fail(outOfRange(t.n, "int64"))
		return 0
	}
	return int64(t.n)
}

// Uint is Int for a number that is not negative.
func (r *Reader) Uint() uint64 {
	if data := r.rest(); data != "" && data[0] < fixMap {
		r.at++
		return uint64(data[0])
	} else if data != "" && data[0]-uint1 < 4 {
		r.at++
		return r.number(1 << (data[0] - uint1))
	}
	t := r.integer()
	if !t.big && int64(t.n) < 0 {
		r.Fail(outOfRange(int64(t.n), "an unsigned int"))
		return 0
	}
	return t.n
}

func outOfRange(n, of any) error { return fault.Invalidf("%v is out of range for %v", n, of) }

// Float reads a float, its stand-in, or an int.
func (r *Reader) Float() float64 {
	if data := r.rest(); data != "" && data[0] == floatStart[0] {
		if t, ok := r.standIn(); ok {
			return t.float()
		}
	}
	switch t := r.next(); {
	case t.big:
		return float64(t.n)
	case t.kind == KindInt:
		return float64(int64(t.n))
	default:
		return r.require(t, KindFloat).float()
	}
}

// Text reads text. It does not check that the text is UTF-8.
func (r *Reader) Text() string {
	data := r.rest()
	if start, end := shortText(data); end > 0 {
		r.at += end
		return data[start:end]
	}
	return r.expect(KindText).body
}

// CutLabel splits a list of two whose first element is a text under 256 bytes, as a
// tuple is. Rest starts with the second element. For other data it returns empty strings.
func CutLabel(data string) (label, rest string) {
	if data == "" || data[0] != fixArray|2 {
		return "", ""
	}
	start, end := shortText(data[1:])
	if end == 0 {
		return "", ""
	}
	return data[1+start : 1+end], data[1+end:]
}

// Label returns the label of the next value if a map of under 16 pairs follows it, and else "". It consumes nothing.
func (r *Reader) Label() string {
	if label, rest := CutLabel(r.rest()); rest != "" && rest[0]&^0x0f == fixMap {
		return label
	}
	return ""
}

// Binary reads bytes without copying them.
func (r *Reader) Binary() string { return r.expect(KindBytes).body }

// Bytes reads bytes and returns a copy.
func (r *Reader) Bytes() []byte {
	if t := r.expect(KindBytes); t.kind == KindBytes {
		return []byte(t.body)
	}
	return nil
}

// UUID reads 16 bytes, or the text of a UUID.
func (r *Reader) UUID() (id uuid.UUID) {
	if data := r.rest(); len(data) >= 2+len(id) && data[:2] == "\xc4\x10" {
		r.at += 2 + copy(id[:], data[2:2+len(id)])
	} else if !r.Nil() {
		r.fill(id[:])
	}
	return id
}

// fill reads exactly len(dst) bytes.
func (r *Reader) fill(dst []byte) {
	t := r.next()
	if t.kind == KindText && len(dst) == len(uuid.Nil) {
		id, err := uuid.Parse(t.body)
		if err != nil {
			r.Fail(fault.Invalidf("%.64q is not a UUID", t.body))
			return
		}
		copy(dst, id[:])
		return
	}
	if t = r.require(t, KindBytes); t.kind == KindBytes && len(t.body) != len(dst) {
		r.Fail(fault.Invalidf("want %d bytes, got %d", len(dst), len(t.body)))
		return
	}
	copy(dst, t.body)
}

// Time reads a time, or text that ParseTime accepts, and returns it in UTC.
func (r *Reader) Time() time.Time {
	t := r.next()
	if t.kind == KindText {
		at, ok := ParseTime(t.body)
		if !ok {
			r.Fail(fault.Invalidf("%.64q is not an RFC 3339 time", t.body))
		}
		return at
	}
	if r.require(t, KindTime).kind != KindTime {
		return time.Time{}
	}
	return t.time()
}

// Array reads the header of an array and returns how many values follow,
// which is never more than the bytes left.
func (r *Reader) Array() int {
	if data := r.rest(); data != "" && data[0]&^0x0f == fixArray && int(data[0]&0x0f) < len(data) {
		r.at++
		return int(data[0] & 0x0f)
	}
	return int(r.expect(KindArray).n)
}

// Map reads the header of a map and returns how many pairs follow.
func (r *Reader) Map() int {
	if data := r.rest(); data != "" && data[0]&^0x0f == fixMap && 2*int(data[0]&0x0f) < len(data) {
		r.at++
		return int(data[0] & 0x0f)
	}
	return int(r.expect(KindMap).n)
}
