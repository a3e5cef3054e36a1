package remote

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
	"unsafe"

	"github.com/djinn/djinn/internal/codec"
	"github.com/djinn/djinn/internal/fault"
)

// MaxFrameSize bounds one encoded call, result or stream element, in bytes.
const MaxFrameSize = 4 << 20

const (
	protocolName    = "djinn"
	protocolVersion = 1

	headerSize = 4
	// maxHelloSize keeps a peer that has not yet said hello from costing memory.
	maxHelloSize = 4 << 10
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
)

const flagStrict = 1

// A frame is one message. Which fields count depends on its kind.
type frame struct {
	kind frameKind
	id   uint64 // the call; 0 means the connection itself
	size int

	service, method string
	timeout         time.Duration
	credit          int // bytes that a stream may send; 0 in a plain call
	flags           uint64
	body            codec.Raw
	err             error
}

// hello opens a connection. The caller offers a range of versions, and the
// server answers with the one that it chose as both ends of the range.
type hello struct {
	Protocol string
	Min, Max int
}

func (h hello) check() error {
	if h.Protocol != protocolName {
		return fault.Invalidf("the peer speaks %q, not %q", h.Protocol, protocolName)
	}
	if h.Min > protocolVersion || h.Max < protocolVersion {
		return fault.Invalidf("no protocol version in common: one side has %d to %d, the other %d",
			h.Min, h.Max, protocolVersion)
	}
	return nil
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
	case kindHello, kindResult, kindElement, kindCredit:
		return 3
	default:
		return 2
	}
}

// readFrame reads one frame of at most limit bytes. Its strings share one
// buffer, which nothing writes to again.
func readFrame(r *bufio.Reader, limit int, f *frame) error {
	header, err := r.Peek(headerSize)
	if err != nil {
		return err
	}
	claimed := binary.BigEndian.Uint32(header)
	if claimed > uint32(limit) {
		return fault.Limit("frame size", int(min(claimed, math.MaxInt32)), limit)
	}
	if _, err := r.Discard(headerSize); err != nil {
		return err
	}
	var data []byte
	if claimed <= eagerSize {
		data = make([]byte, claimed)
		_, err = io.ReadFull(r, data)
	} else {
		var grown bytes.Buffer
		_, err = io.CopyN(&grown, r, int64(claimed))
		data = grown.Bytes()
	}
	if err != nil {
		return err
	}
	return parseFrame(unsafe.String(unsafe.SliceData(data), len(data)), f)
}

func parseFrame(data string, f *frame) error {
	if err := codec.Check(data, codec.MaxFrameDepth); err != nil {
		return fmt.Errorf("bad frame: %w", err)
	}
	r := codec.NewReader(data)
	fields := r.Array()
	*f = frame{kind: frameKind(r.Uint()), id: r.Uint(), size: len(data)}
	if r.Err() == nil && fields < f.kind.fields() {
		return fault.Invalidf("bad frame: kind %d needs %d elements, got %d", f.kind, f.kind.fields(), fields)
	}
	switch f.kind {
	case kindCall:
		f.service, f.method = r.Text(), r.Text()
		f.timeout = time.Duration(min(r.Uint(), math.MaxInt64))
		f.credit = int(min(r.Uint(), maxCredit))
		f.flags = r.Uint()
		f.body = r.Raw()
	case kindHello, kindResult, kindElement:
		f.body = r.Raw()
	case kindError:
		var codes []string
		for range r.Array() {
			codes = append(codes, r.Text())
		}
		f.err = fault.Restore(codes, r.Text())
	case kindCredit:
		f.credit = int(min(r.Uint(), maxCredit))
	}
	if err := r.Err(); err != nil {
		return fmt.Errorf("bad frame: %w", err)
	}
	return nil
}
