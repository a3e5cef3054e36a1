package wire

import (
	"math"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// maxPlainOps bounds the batches that a BatchReader reads by hand, and so the memory that it keeps.
const maxPlainOps = 1024

// A BatchReader decodes batches as the codec does, but faster, and into the same memory each time.
// A caller that keeps a tuple of a [Write] must clone it, since it holds on to the whole input.
type BatchReader struct {
	Batch[Op]
	ops []Op
	// The last space and templates, which the next operation is likely to repeat.
	space     string
	encoded   codec.Raw
	templates []tuple.Template
}

// Read replaces the batch with the next value of r.
func (d *BatchReader) Read(r *codec.Reader) {
	if start := *r; !d.readPlain(r) || r.Err() != nil {
		*r = start
		d.Reset()
		codec.For[Batch[Op]]().Read(r, &d.Batch) // which also words any error
	}
}

// Reset lets go of the batch.
func (d *BatchReader) Reset() {
	clear(d.ops)
	*d = BatchReader{ops: d.ops[:0]}
}

// readPlain reports false for a batch that it leaves to the codec.
func (d *BatchReader) readPlain(r *codec.Reader) bool {
	d.Reset()
	for range r.Map() {
		switch r.Text() {
		case "session":
			d.Session = leasing.ID(r.UUID())
		case "number":
			d.Number = r.Uint()
		case "ahead":
			d.Ahead = readByte(r)
		case "heard":
			d.Heard = r.Uint()
		case "ops":
			n := r.Array()
			if n == 0 || n > maxPlainOps || d.Ops != nil {
				return false
			}
			d.ops = slices.Grow(d.ops, n)[:n]
			d.Ops = d.ops
			for i := range d.Ops {
				if !d.readPlainOp(r, &d.Ops[i]) {
					return false
				}
			}
		default:
			return false
		}
	}
	return true
}

func (d *BatchReader) readPlainOp(r *codec.Reader, op *Op) bool {
	for range r.Map() {
		switch r.Text() {
		case "kind":
			op.Kind = Kind(readByte(r))
		case "id":
			op.ID = r.Uint()
		case "space":
			if ahead := *r; ahead.Text() == d.space && d.space != "" {
				*r = ahead
			} else {
				d.space = r.KeptText()
			}
			op.Space = d.space
		case "tuples":
			if op.Tuples = readTuples(r); op.Kind != Write || op.Tuples == nil {
				return false
			}
		case "templates":
			if op.Templates = d.readTemplates(r); op.Templates == nil {
				return false
			}
		case "wait":
			op.Wait = Wait(readByte(r))
		case "max":
			n := r.Int()
			if op.Max = int(n); n != int64(op.Max) {
				return false
			}
		case "lease":
			op.Lease = leasing.ID(r.UUID())
		case "term":
			op.Term = time.Duration(r.Int())
		case "claim":
			op.Claim = leasing.ID(r.UUID())
		case "txn":
			op.Txn = r.UUID()
		case "label":
			op.Label = r.KeptText()
		default:
			return false
		}
	}
	return true
}

func readByte(r *codec.Reader) uint8 {
	n := r.Uint()
	if n > math.MaxUint8 {
		r.Fail(fault.ErrInvalid)
	}
	return uint8(n)
}

func readTuples(r *codec.Reader) []tuple.Tuple {
	defer r.SetKeeping(r.SetKeeping(false))
	return readList(r, tupleCodec, math.MaxInt)
}

func (d *BatchReader) readTemplates(r *codec.Reader) []tuple.Template {
	ahead := *r
	if encoded := ahead.Raw(); encoded == d.encoded {
		*r = ahead
	} else {
		d.encoded, d.templates = encoded, readList(r, templateCodec, MaxTemplates)
	}
	return d.templates
}

// readList returns nil for a list that is empty or too long.
func readList[T any](r *codec.Reader, c codec.Codec[T], most int) []T {
	n := r.Array()
	if n == 0 || n > most {
		return nil
	}
	values := make([]T, n)
	for i := range values {
		c.Read(r, &values[i])
	}
	return values
}
