// Package codec maps Go values and JSON to and from msgpack. Values are read
// in place, every length and range is checked, and no input causes a panic.
package codec

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/google/uuid"
)

// Raw is one encoded value. The empty Raw stands for nil.
type Raw string

// Format bytes. Each wider form of a family follows its narrowest one.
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
	switch {
	case v >= 0:
		return AppendUint(b, uint64(v))
	case v >= -32:
		return append(b, byte(v))
	case v >= math.MinInt8:
		return append(b, int1, byte(v))
	case v >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(b, int1+1), uint16(v))
	case v >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(b, int1+2), uint32(v))
	}
	return binary.BigEndian.AppendUint64(append(b, int1+3), uint64(v))
}

// AppendUint appends v in its shortest form.
func AppendUint(b []byte, v uint64) []byte {
	switch {
	case v < fixMap:
		return append(b, byte(v))
	case v <= math.MaxUint32:
		return appendFrom8(b, uint1, v)
	}
	return binary.BigEndian.AppendUint64(append(b, uint1+3), v)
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
	return appendFrom8(b, text8, uint64(size))
}

// AppendBytes appends v as binary.
func AppendBytes(b, v []byte) []byte {
	return append(appendFrom8(b, bin8, uint64(len(v))), v...)
}

// AppendUUID appends v as 16 binary bytes.
func AppendUUID(b []byte, v uuid.UUID) []byte { return AppendBytes(b, v[:]) }

// AppendTime appends the instant v, without its zone, as msgpack's timestamp.
func AppendTime(b []byte, v time.Time) []byte {
	sec, nsec := uint64(v.Unix()), uint64(v.Nanosecond())
	switch {
	case sec>>32 == 0 && nsec == 0:
		return binary.BigEndian.AppendUint32(append(b, fixExt1+2, extTime), uint32(sec))
	case sec>>34 == 0:
		return binary.BigEndian.AppendUint64(append(b, fixExt1+3, extTime), nsec<<34|sec)
	}
	b = binary.BigEndian.AppendUint32(append(b, ext8, 12, extTime), uint32(nsec))
	return binary.BigEndian.AppendUint64(b, sec)
}

// AppendArray starts an array. The caller appends n values.
func AppendArray(b []byte, n int) []byte {
	if n < 16 {
		return append(b, fixArray|byte(n))
	}
	return appendFrom16(b, array16, uint64(n))
}

// AppendMap starts a map. The caller appends n keys, each followed by its value.
func AppendMap(b []byte, n int) []byte {
	if n < 16 {
		return append(b, fixMap|byte(n))
	}
	return appendFrom16(b, map16, uint64(n))
}

func appendFrom8(b []byte, code byte, n uint64) []byte {
	if n <= math.MaxUint8 {
		return append(b, code, byte(n))
	}
	return appendFrom16(b, code+1, n)
}

func appendFrom16(b []byte, code byte, n uint64) []byte {
	if n <= math.MaxUint16 {
		return binary.BigEndian.AppendUint16(append(b, code), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(b, code+1), uint32(n))
}
