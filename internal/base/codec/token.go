package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// MaxDepth is how many arrays and maps a user's value may nest.
	MaxDepth = 32
	// MaxFrameDepth leaves room for the envelopes around a user's value.
	MaxFrameDepth = MaxDepth + 8
)

// Kind is the type of an encoded value.
type Kind uint8

// The kinds. KindExt is any extension but the timestamp.
const (
	KindInvalid Kind = iota
	KindNil
	KindBool
	KindInt
	KindFloat
	KindText
	KindBytes
	KindTime
	KindArray
	KindMap
	KindExt
)

func (k Kind) String() string {
	return [...]string{"nothing", "null", "bool", "int", "float", "text", "bytes", "time", "list", "map", "extension"}[k]
}

var errTruncated = fault.Invalidf("encoded value is cut short")

func tooDeep() error { return fault.Limit("nesting", MaxDepth+1, MaxDepth) }

// token is a whole scalar, or the header of an array or a map.
type token struct {
	kind Kind
	big  bool   // n is above MaxInt64, rather than negative
	n    uint64 // a count, an extension's type, or the bits of a bool, an int or a float64
	body string // of text, bytes or an extension
}

// children is how many values follow the token as its contents.
func (t token) children() int {
	switch t.kind {
	case KindArray:
		return int(t.n)
	case KindMap:
		return 2 * int(t.n)
	default:
		return 0
	}
}

// next consumes one token. After an error it returns the zero token.
func (r *Reader) next() token {
	if r.Len() == 0 {
		r.Fail(errTruncated)
		return token{}
	}
	code := r.input[r.at]
	r.at++
	switch {
	case code < fixMap || code >= fixMinus:
		return token{kind: KindInt, n: uint64(int8(code))}
	case code < fixArray:
		return r.container(KindMap, uint64(code-fixMap))
	case code < fixText:
		return r.container(KindArray, uint64(code-fixArray))
	case code < codeNil:
		return r.sized(KindText, uint64(code-fixText))
	}
	t := r.tagged(code)
	if r.err != nil {
		return token{}
	}
	return t
}

// tagged reads the forms whose first byte holds no part of the value.
func (r *Reader) tagged(code byte) token {
	switch code {
	case codeNil:
		return token{kind: KindNil}
	case codeNo, codeYes:
		return token{kind: KindBool, n: uint64(code - codeNo)}
	case uint1, uint1 + 1, uint1 + 2, uint1 + 3:
		n := r.number(1 << (code - uint1))
		return token{kind: KindInt, n: n, big: n > math.MaxInt64}
	case int1, int1 + 1, int1 + 2, int1 + 3:
		width := uint64(1) << (code - int1)
		unused := 64 - 8*width
		return token{kind: KindInt, n: uint64(int64(r.number(width)<<unused) >> unused)}
	case float4:
		return token{kind: KindFloat, n: math.Float64bits(float64(math.Float32frombits(uint32(r.number(4)))))}
	case float8:
		return token{kind: KindFloat, n: r.number(8)}
	case text8, text8 + 1, text8 + 2:
		return r.sized(KindText, r.number(1<<(code-text8)))
	case bin8, bin8 + 1, bin8 + 2:
		return r.sized(KindBytes, r.number(1<<(code-bin8)))
	case array16, array16 + 1:
		return r.container(KindArray, r.number(2<<(code-array16)))
	case map16, map16 + 1:
		return r.container(KindMap, r.number(2<<(code-map16)))
	case ext8, ext8 + 1, ext8 + 2:
		return r.extension(r.number(1 << (code - ext8)))
	case fixExt1, fixExt1 + 1, fixExt1 + 2, fixExt1 + 3, fixExt1 + 4:
		return r.extension(1 << (code - fixExt1))
	}
	r.Fail(fault.Invalidf("byte %#x starts no msgpack value", code))
	return token{}
}

func (r *Reader) sized(kind Kind, size uint64) token {
	if size > uint64(r.Len()) {
		r.Fail(errTruncated)
		return token{}
	}
	body := r.rest()[:size]
	r.at += len(body)
	return token{kind: kind, body: body}
}

func (r *Reader) number(width uint64) uint64 {
	if width > uint64(r.Len()) {
		r.Fail(errTruncated)
		return 0
	}
	from := r.at
	r.at += int(width)
	return bigEndian(r.input[from:r.at])
}

// bigEndian reads 1, 2, 4 or 8 bytes.
func bigEndian(s string) uint64 {
	switch b := []byte(s); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	default:
		return binary.BigEndian.Uint64(b)
	}
}

func (r *Reader) container(kind Kind, n uint64) token {
	if left := uint64(r.Len()); n > left || kind == KindMap && 2*n > left {
		r.Fail(errTruncated)
		return token{}
	}
	return token{kind: kind, n: n}
}

func (r *Reader) extension(size uint64) token {
	if id := r.number(1); id != extTime {
		t := r.sized(KindExt, size)
		t.n = id
		return t
	}
	t := r.sized(KindTime, size)
	if _, nsec := timestamp(t.body); nsec >= int64(time.Second) {
		r.Fail(fault.Invalidf("malformed timestamp"))
	}
	return t
}

// timestamp gives an nsec of a second or more if body is malformed.
func timestamp(body string) (sec, nsec int64) {
	switch len(body) {
	case 4:
		return int64(bigEndian(body)), 0
	case 8:
		n := bigEndian(body)
		return int64(n & (1<<34 - 1)), int64(n >> 34)
	case 12:
		return int64(bigEndian(body[4:])), int64(bigEndian(body[:4]))
	}
	return 0, math.MaxInt64
}

func (t token) time() time.Time { return time.Unix(timestamp(t.body)).UTC() }
func (t token) float() float64  { return math.Float64frombits(t.n) }

// shortText returns the length of the header and the end of a text under 256
// bytes at the start of data, or zeros if there is none. Most values are such.
func shortText(data string) (start, end int) {
	switch {
	case len(data) > 0 && data[0]&^0x1f == fixText:
		start, end = 1, 1+int(data[0]&0x1f)
	case len(data) > 1 && data[0] == text8:
		start, end = 2, 2+int(data[1])
	}
	if end > len(data) {
		return 0, 0
	}
	return start, end
}
