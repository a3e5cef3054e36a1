package wire

import (
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

var (
	opCodec       = codec.For[Op]()
	tupleCodec    = codec.For[tuple.Tuple]()
	templateCodec = codec.For[tuple.Template]()
)

// Encode returns op as it travels in a [Batch].
func (op *Op) Encode() (codec.Raw, error) {
	return codec.Build(func(b []byte) ([]byte, error) { return op.Append(b) })
}

// Append appends what Encode returns.
func (op *Op) Append(b []byte) ([]byte, error) {
	if op.isPlain() {
		return op.appendPlain(b)
	}
	return opCodec.Append(b, *op)
}

// isPlain reports whether op has only the fields of writes, takes and claims.
func (op *Op) isPlain() bool {
	return op.Registers == nil && op.Name == "" && op.After == 0 && op.Through == 0 && op.Level == 0 &&
		op.State == "" && op.Ref == nil && op.Participant == nil && op.Source == nil && op.Misfits == nil && !op.Shared &&
		op.Locks == nil && op.Delay == 0 && op.Causes == nil && op.Select == 0 && utf8.ValidString(op.Space) && utf8.ValidString(op.Label)
}

// appendPlain gives the same bytes as opCodec, without a walk by reflection over every field.
func (op *Op) appendPlain(b []byte) (_ []byte, err error) {
	header := len(b) // A map of up to 15 members has a header of one byte, which holds their number.
	b = codec.AppendMap(b, 0)
	key := func(name string) []byte {
		b[header]++
		return codec.AppendString(b, name)
	}
	number := func(name string, n int64) {
		if n != 0 {
			b = codec.AppendInt(key(name), n)
		}
	}
	id := func(name string, id leasing.ID) {
		if id != (leasing.ID{}) {
			b = codec.AppendUUID(key(name), uuid.UUID(id))
		}
	}
	b = codec.AppendInt(key("kind"), int64(op.Kind))
	if op.ID != 0 {
		b = codec.AppendUint(key("id"), op.ID)
	}
	if op.Space != "" {
		b = codec.AppendString(key("space"), op.Space)
	}
	if len(op.Tuples) > 0 {
		b, err = appendList(key("tuples"), op.Tuples, tupleCodec)
	}
	if len(op.Templates) > 0 && err == nil {
		b, err = appendList(key("templates"), op.Templates, templateCodec)
	}
	number("wait", int64(op.Wait))
	number("max", int64(op.Max))
	id("lease", op.Lease)
	number("term", int64(op.Term))
	id("claim", op.Claim)
	id("txn", leasing.ID(op.Txn))
	if op.Label != "" {
		b = codec.AppendString(key("label"), op.Label)
	}
	return b, err
}

func appendList[T any](b []byte, values []T, c codec.Codec[T]) (_ []byte, err error) {
	b = codec.AppendArray(b, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		b, err = c.Append(b, values[i])
	}
	return b, err
}
