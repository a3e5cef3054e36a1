package remote

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"strings"
	"time"
	"unsafe"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// MaxFrameSize bounds one encoded call, result or stream element, in bytes.
const MaxFrameSize = 4 << 20

const (
	headerSize = 4
	// eagerSize is the most memory that a length prefix gets before its bytes arrive.
	eagerSize = 64 << 10
)

type frameKind uint64

const (
	kindHello frameKind = iota
	kindCall
	kindResult
	kindError
	kindElement
	kindCredit
	kindCancel
	kindPing
	kindProof
)

const flagStrict = 1

// A frame is one message. Which fields count depends on its kind.
type frame struct {
	kind frameKind
	id   uint64 // the call; 0 means the connection itself
	size int
	// alone says that no other frame is expected soon, so there is nothing to batch with.
	alone bool
	// byReader says that the link's reader sends it, and so can write it before it next waits.
	byReader bool

	service, method string
	timeout         time.Duration
	credit          int // bytes that a stream may send; 0 in a plain call
	flags           uint64
	body            codec.Raw
	buffer          *[]byte // from takeBuffer
	err             error
}

// appendFrame appends f with its length, and sets f.size. Kinds that have a
// body take it from appendBody.
func appendFrame(b []byte, f *frame, appendBody func([]byte) ([]byte, error)) ([]byte, error) {
	start := len(b)
	b = append(b, 0, 0, 0, 0)
	b = codec.AppendArray(b, f.kind.fields())
	b = codec.AppendUint(b, uint64(f.kind))
	b = codec.AppendUint(b, f.id)
	switch f.kind {
	case kindCall:
		b = codec.AppendString(b, f.service)
		b = codec.AppendString(b, f.method)
		b = codec.AppendUint(b, uint64(f.timeout))
		b = codec.AppendUint(b, uint64(f.credit))
		b = codec.AppendUint(b, f.flags)
	case kindError:
		b = appendError(b, f.err)
	case kindCredit:
		b = codec.AppendUint(b, uint64(f.credit))
	}
	if appendBody != nil {
		var err error
		if b, err = appendBody(b); err != nil {
			return nil, err
		}
	}
	f.size = len(b) - start - headerSize
	if f.size > MaxFrameSize {
		return nil, fault.Limit("frame size", f.size, MaxFrameSize)
	}
	binary.BigEndian.PutUint32(b[start:], uint32(f.size))
	return b, nil
}

func appendError(b []byte, err error) []byte {
	codes := fault.Codes(err)
	b = codec.AppendArray(b, len(codes))
	for _, code := range codes {
		b = codec.AppendString(b, code)
	}
	text := err.Error()
	return codec.AppendString(b, strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "\uFFFD"))
}

// fields is the length of the kind's array. Later versions may add more.
func (k frameKind) fields() int {
	switch k {
	case kindCall:
		return 8
	case kindError:
		return 4
	case kindHello, kindResult, kindElement, kindCredit, kindProof:
		return 3
	default:
		return 2
	}
}

// readLength reads the length that precedes a frame.
func readLength(r *bufio.Reader) (uint32, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return 0, err
	}
	claimed := binary.BigEndian.Uint32(header)
	_, err = r.Discard(headerSize)
	return claimed, err
}

// skipCall reads past a large frame without keeping it. It returns the call's
// ID, or 0 if the frame is not a call.
func skipCall(r *bufio.Reader, size int) (uint64, error) {
	head, err := r.Peek(64)
	if err != nil {
		return 0, err
	}
	fields := codec.NewReader(string(head))
	fields.Array()
	kind, id := frameKind(fields.Uint()), fields.Uint()
	if fields.Err() != nil || kind != kindCall {
		id = 0
	}
	_, err = r.Discard(size)
	return id, err
}

// readPayload reads what follows a frame's length. The frame's strings share
// one buffer, which nothing writes to again unless it is given back.
func readPayload(r io.Reader, claimed uint32, limit int, f *frame) (err error) {
	if claimed > uint32(limit) {
		return fault.Limit("frame size", int(min(claimed, math.MaxInt32)), limit)
	}
	var data []byte
	var buffer *[]byte
	if claimed <= eagerSize {
		data, buffer = takeBuffer(int(claimed))
		_, err = io.ReadFull(r, data)
	} else {
		data, err = readGrowing(r, int(claimed))
	}
	if err != nil {
		return err
	}
	err = parseFrame(unsafe.String(unsafe.SliceData(data), len(data)), f)
	f.buffer = buffer
	return err
}

// readGrowing takes memory only as bytes arrive, and ends with none to spare.
func readGrowing(r io.Reader, size int) (data []byte, err error) {
	for len(data) < size && err == nil {
		grown := make([]byte, min(max(4*len(data), eagerSize), size))
		_, err = io.ReadFull(r, grown[copy(grown, data):])
		data = grown
	}
	return data, err
}

func parseFrame(data string, f *frame) error {
	r := codec.NewReader(data)
	fields := r.Array()
	*f = frame{kind: frameKind(r.Uint()), id: r.Uint(), size: len(data)}
	if r.Err() == nil && fields < f.kind.fields() {
		return fault.Invalidf("bad frame: kind %d needs %d elements, got %d", f.kind, f.kind.fields(), fields)
	}
	if f.kind != kindResult && f.kind != kindElement { // Their callers check them as they decode.
		if err := codec.Check(data, codec.MaxFrameDepth); err != nil {
			return fault.Invalidf("bad frame: %w", err)
		}
	}
	body := func() codec.Raw {
		if fields == f.kind.fields() && r.Len() > 0 {
			return codec.Keep(codec.Raw(data[len(data)-r.Len():]), len(data))
		}
		return codec.Keep(r.Raw(), len(data))
	}
	switch f.kind {
	case kindCall:
		f.service, f.method = r.Text(), r.Text()
		f.timeout = time.Duration(min(r.Uint(), math.MaxInt64))
		f.credit = int(min(r.Uint(), maxCredit))
		f.flags = r.Uint()
		f.body = body()
	case kindHello, kindResult, kindElement, kindProof:
		f.body = body()
	case kindError:
		var codes []string
		for range r.Array() {
			if code := r.Text(); len(codes) < maxErrorCodes {
				codes = append(codes, codec.Keep(code, len(data)))
			}
		}
		f.err = fault.Restore(codes, codec.Keep(r.Text(), len(data)))
	case kindCredit:
		f.credit = int(min(r.Uint(), maxCredit))
	}
	if err := r.Err(); err != nil {
		return fault.Invalidf("bad frame: %w", err)
	}
	return nil
}
