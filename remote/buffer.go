package remote

import (
	"math/bits"
	"reflect"
	"slices"
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/flow"
)

// frameBuffers holds those that frames were read into and that nothing refers to
// any more, by the bit length of their size. Small frames are not worth it.
var frameBuffers [18]sync.Pool

// takeBuffer returns room for a frame of at most eagerSize, and a handle on it if it is worth giving back.
func takeBuffer(size int) (data []byte, handle *[]byte) {
	if size <= codec.SharedSize {
		return make([]byte, size), nil
	}
	handle, _ = frameBuffers[bits.Len(uint(size))].Get().(*[]byte)
	if handle == nil || cap(*handle) < size {
		handle = new(slices.Grow([]byte(nil), size)[:size]) // Its capacity is all that was allocated.
	}
	return (*handle)[:size], handle
}

// A reply is the result of a call, and the buffer that holds it.
type reply struct {
	encoded codec.Raw
	buffer  *[]byte
}

// decodeReply gives the buffer back if the result cannot refer to it.
func decodeReply[R any](r reply, method string) (R, error) {
	result, err := decodeResult[R](r.encoded, method)
	if _, ok := any((*R)(nil)).(codec.SelfContained); ok && err == nil && r.buffer != nil && len(r.encoded) > codec.SharedSize {
		r.giveBack()
	}
	return result, err
}

func (r reply) giveBack() { frameBuffers[bits.Len(uint(len(*r.buffer)))].Put(r.buffer) }

// decodeElement lends an element as it is, buffer and all, to a stream of [flow.Loan].
func decodeElement[R any](r reply, method string) (R, error) {
	if reflect.TypeFor[R]() != reflect.TypeFor[flow.Loan]() {
		return decodeResult[R](r.encoded, method)
	}
	loan := flow.Loan{Encoded: string(r.encoded)}
	if r.buffer != nil {
		loan.Return = r.giveBack
	}
	return any(loan).(R), nil
}
