package remote

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// sampleFrames seed the fuzzer with each kind of frame.
func sampleFrames(t testing.TB) [][]byte {
	type level struct{ Level int }
	var encoded [][]byte
	for _, sample := range []struct {
		frame frame
		body  any
	}{
		{frame{kind: kindHello}, hello{Protocol: protocolName, Min: 1, Max: 1}},
		{frame{kind: kindCall, id: 1, service: "lamp", method: "On", timeout: 2 * time.Second}, level{80}},
		{frame{kind: kindResult, id: 1}, true},
		{frame{kind: kindError, id: 2, err: fault.New("lamp.hot", "too hot")}, nil},
		{frame{kind: kindElement, id: 3}, 21},
		{frame{kind: kindCredit, id: 3, credit: 131072}, nil},
		{frame{kind: kindCancel, id: 3}, nil},
		{frame{kind: kindPing}, nil},
	} {
		appendBody := appendValue(sample.body)
		if sample.body == nil {
			appendBody = nil
		}
		b, err := appendFrame(nil, &sample.frame, appendBody)
		if err != nil {
			t.Fatal(err)
		}
		encoded = append(encoded, b)
	}
	return encoded
}

// FuzzFrame holds that any bytes are either refused as invalid or over a limit,
// or give a frame that can be written and read again, and whose body can be decoded safely.
func FuzzFrame(f *testing.F) {
	for _, sample := range sampleFrames(f) {
		f.Add(sample[headerSize:])
	}
	f.Add([]byte("\xdd\xff\xff\xff\xff"))
	f.Add(bytes.Repeat([]byte{0x91}, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second frame
		if err := parseFrame(string(data), &first); err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatalf("refused with %v", err)
			}
			return
		}
		var appendBody func([]byte) ([]byte, error)
		if first.body != "" {
			_, _ = codec.Decode[any](first.body)
			_, _ = codec.Decode[hello](first.body)
			appendBody = func(b []byte) ([]byte, error) { return append(b, first.body...), nil }
		}
		encoded, err := appendFrame(nil, &first, appendBody)
		if err == nil {
			err = parseFrame(string(encoded[headerSize:]), &second)
		}
		first.err, second.err = nil, nil // long texts are cut
		if err != nil || first != second {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
