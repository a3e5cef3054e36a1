package machine

import (
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
)

// A borrowedBatch is decoded into memory that a later command uses again.
type borrowedBatch *wire.BatchReader

var batchReaders = sync.Pool{New: func() any { return new(wire.BatchReader) }}

func init() {
	codec.Define(codec.Codec[borrowedBatch]{Read: func(r *codec.Reader, b *borrowedBatch) {
		reader := batchReaders.Get().(*wire.BatchReader)
		reader.Read(r)
		*b = reader
	}})
}

func giveBack(reader *wire.BatchReader) {
	if reader != nil {
		reader.Reset()
		batchReaders.Put(reader)
	}
}

// batchIn returns nil for a command that has no batch.
func batchIn(reader *wire.BatchReader) *batch {
	if reader == nil {
		return nil
	}
	return &reader.Batch
}
