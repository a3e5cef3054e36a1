// Package codec maps Go values and JSON to and from msgpack. Every length and
// range is checked, and no input causes a panic. Types with an encoding of their
// own, and all but the commonest primitives, are written by vmihailenco/msgpack.
package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/google/uuid"
	"github.com/vmihailenco/msgpack/v5"
)

// Raw is one encoded value. The empty Raw stands for nil.
type Raw string

// Format bytes. Each wider form of a family follows its narrowest one. The
// library has them as variables, which a switch cannot jump on.
const (
	fixMap   = 0x80
	fixArray = 0x90
	fixText  = 0xa0
	codeNil  = 0xc0
	codeNo   = 0xc2
	codeYes  = 0xc3
	bin8     = 0xc4
	ext8     = 0xc7
	float4   = 0xca
	float8   = 0xcb
	uint1    = 0xcc
	int1     = 0xd0
	fixExt1  = 0xd4
	text8    = 0xd9
	array16  = 0xdc
	map16    = 0xde
	fixMinus = 0xe0
	extTime  = 0xff
)

// AppendNil appends nil.
func AppendNil(b []byte) []byte { return append(b, codeNil) }

// AppendRaw appends v as it is, or nil if v is empty.
func AppendRaw(b []byte, v Raw) []byte {
	if v == "" {
		return AppendNil(b)
	}
	return append(b, v...)
}

// AppendBool appends v.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, codeYes)
	}
	return append(b, codeNo)
}

// AppendInt appends v in its shortest form.
func AppendInt(b []byte, v int64) []byte {
	if v >= 0 {
		return AppendUint(b, uint64(v))
	}
	return appendPrimitive(b, func(e *msgpack.Encoder) error { return e.EncodeInt(v) })
}

// AppendUint appends v in its shortest form.
func AppendUint(b []byte, v uint64) []byte {
	switch {
	case v < fixMap:
		return append(b, byte(v))
	case v <= math.MaxUint32:
		return appendSized(b, uint1, v)
	}
	return binary.BigEndian.AppendUint64(append(b, uint1+3), v)
}

// appendSized appends n in 8, 16 or 32 bits, whose codes are code8 and the two after it.
func appendSized(b []byte, code8 byte, n uint64) []byte {
	switch {
	case n <= math.MaxUint8:
		return append(b, code8, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, code8+1), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(b, code8+2), uint32(n))
}

// AppendFloat appends v, always in 64 bits.
func AppendFloat(b []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(b, float8), math.Float64bits(v))
}

// AppendString appends v as text. It does not check that v is UTF-8.
func AppendString(b []byte, v string) []byte { return append(appendTextHead(b, len(v)), v...) }

func appendTextHead(b []byte, size int) []byte {
	if size < 32 {
		return append(b, fixText|byte(size))
	}
	return appendSized(b, text8, uint64(size))
}

// AppendBytes appends v as binary.
func AppendBytes(b, v []byte) []byte { return append(appendSized(b, bin8, uint64(len(v))), v...) }

// AppendUUID appends v as 16 binary bytes.
func AppendUUID(b []byte, v uuid.UUID) []byte { return AppendBytes(b, v[:]) }

// AppendTime appends the instant v, without its zone, as msgpack's timestamp.
func AppendTime(b []byte, v time.Time) []byte {
	return appendPrimitive(b, func(e *msgpack.Encoder) error { return e.EncodeTime(v) })
}

// AppendArray starts an array. The caller appends n values.
func AppendArray(b []byte, n int) []byte {
	if n < 16 {
		return append(b, fixArray|byte(n))
	}
	return appendPrimitive(b, func(e *msgpack.Encoder) error { return e.EncodeArrayLen(n) })
}

// AppendMap starts a map. The caller appends n keys, each followed by its value.
func AppendMap(b []byte, n int) []byte {
	if n < 16 {
		return append(b, fixMap|byte(n))
	}
	return appendPrimitive(b, func(e *msgpack.Encoder) error { return e.EncodeMapLen(n) })
}
