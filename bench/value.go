package main

import (
	"strings"
	"unsafe"

	"github.com/djinn/djinn/internal/base/codec"
)

// A Job is a tuple or a message of about 300 bytes.
type Job struct {
	Frame   int
	Payload string
}

var payload = strings.Repeat("p", 276)

// encode and decode give the peers Djinn's own codec, so that a value costs both sides the same.
func (b *bench) encode(value any) string {
	encoded, err := codec.Marshal(value)
	b.check(err)
	return string(encoded)
}

// decode does not copy data, as Djinn does not copy a small frame.
func decode[T any](b *bench, data []byte) T {
	value, err := codec.Decode[T](codec.Raw(unsafe.String(unsafe.SliceData(data), len(data))))
	b.check(err)
	return value
}

// encodeJob is for clients that take bytes, which they only read.
func (b *bench) encodeJob(job Job) []byte {
	encoded := b.encode(job)
	return unsafe.Slice(unsafe.StringData(encoded), len(encoded))
}

func (b *bench) checked(job Job) Job {
	b.expect(job.Payload == payload, "a job")
	return job
}

func (b *bench) decodeJob(data []byte) Job { return b.checked(decode[Job](b, data)) }
