package codec

import (
	"math"
	"strconv"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// JSON and the canonical form have no NaN, infinities or extensions. There a map
// stands in for each: {"$float": "NaN"}, or {"$ext": 7, "data": bytes}. A peer
// that does not know this sees an ordinary map, and keeps it whole.
const (
	floatStart = "\x81\xa6$float"
	extStart   = "\x82\xa4$ext"
	extData    = "\xa4data"
)

var nonFinite = map[string]float64{"NaN": math.NaN(), "+Inf": math.Inf(1), "-Inf": math.Inf(-1)}

// NonFinite returns the NaN or infinity that v stands in for, if it does.
func NonFinite(v Raw) (float64, bool) {
	if !strings.HasPrefix(string(v), floatStart) {
		return 0, false
	}
	r := NewReader(string(v))
	t, ok := r.standIn()
	return t.float(), ok
}

// standIn consumes the next value if it is a stand-in, and returns what it stands for.
func (r *Reader) standIn() (t token, ok bool) {
	ahead := *r
	switch {
	case ahead.skipPrefix(floatStart):
		f, known := nonFinite[ahead.next().textOrNone()]
		t, ok = token{kind: KindFloat, n: math.Float64bits(f)}, known
	case ahead.skipPrefix(extStart):
		id := ahead.next()
		ok = id.kind == KindInt && !id.big && int64(int8(id.n)) == int64(id.n) && byte(id.n) != extTime && ahead.skipPrefix(extData)
		data := ahead.next()
		t, ok = token{kind: KindExt, n: id.n, body: data.body}, ok && data.kind == KindBytes
	}
	if ok {
		*r = ahead
	}
	return t, ok
}

func (r *Reader) skipPrefix(prefix string) bool {
	found := strings.HasPrefix(r.rest(), prefix)
	if found {
		r.at += len(prefix)
	}
	return found
}

func (t token) textOrNone() string {
	if t.kind != KindText {
		return ""
	}
	return t.body
}

func (t token) needsStandIn() bool {
	return t.kind == KindExt || t.kind == KindFloat && (math.IsNaN(t.float()) || math.IsInf(t.float(), 0))
}

func (t token) appendStandIn(b []byte) []byte {
	if t.kind == KindFloat {
		return AppendString(append(b, floatStart...), strconv.FormatFloat(t.float(), 'g', -1, 64))
	}
	return AppendBytes(append(AppendInt(append(b, extStart...), int64(int8(t.n))), extData...), []byte(t.body))
}

// appendNative appends a float or an extension as msgpack itself has it.
func (t token) appendNative(b []byte) []byte {
	if t.kind == KindFloat {
		return AppendFloat(b, t.float())
	}
	return append(appendPrimitive(b, func(e *msgpack.Encoder) error { return e.EncodeExtHeader(int8(t.n), len(t.body)) }), t.body...)
}

// Portable returns v with stand-ins for its NaNs, infinities and extensions, so
// that it can be made canonical. The mapper reads a stand-in as what it stands for.
func Portable(v Raw) Raw {
	return rewrite(v, func(r *Reader) []byte {
		if t := r.next(); t.needsStandIn() {
			return t.appendStandIn(nil)
		}
		return nil
	})
}

// Native undoes Portable.
func Native(v Raw) Raw {
	return rewrite(v, func(r *Reader) []byte {
		if t, ok := r.standIn(); ok {
			return t.appendNative(nil)
		}
		r.next()
		return nil
	})
}

// narrowFloats returns v with 32 bits for each float that is a float32, exactly or by its decimal spelling.
func narrowFloats(v Raw) Raw {
	return rewrite(v, func(r *Reader) []byte {
		t := r.next()
		if f := t.float(); t.kind == KindFloat && (float64(float32(f)) == f || widen(float32(f)) == f || math.IsNaN(f)) {
			return appendPrimitive(nil, func(e *msgpack.Encoder) error { return e.EncodeFloat32(float32(f)) })
		}
		return nil
	})
}

// rewrite calls step until v is used up. Step consumes at least a token, and
// returns what replaces that, or nil. With nothing replaced, v is not copied.
func rewrite(v Raw, step func(*Reader) []byte) Raw {
	var b []byte
	r, copied := NewReader(string(v)), 0
	for r.Len() > 0 {
		from := r.at
		if replacement := step(&r); replacement != nil {
			b, copied = append(append(b, v[copied:from]...), replacement...), r.at
		}
	}
	if b == nil {
		return v
	}
	return Raw(append(b, v[copied:]...))
}
