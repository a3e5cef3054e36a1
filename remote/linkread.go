package remote

import (
	"cmp"
	"context"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// gatheredReads is how many reads of a flood share one write of answers. The reader
// puts that off only inside a frame, where it is sure of more to come, and until the next beat at most.
const gatheredReads = 4

// Read counts any bytes as a sign of life, so a large frame may cross a slow link.
func (l *link) Read(p []byte) (int, error) {
	if l.withheld && (!l.midFrame || l.fullReads == 0 || l.fullReads%gatheredReads == 0) {
		l.writeWithheld()
	}
	n, err := l.conn.Read(p)
	if l.fullReads++; n < len(p) {
		l.fullReads = 0
	}
	l.heard.Store(true)
	return n, err
}

// next reads the next frame that is not the link's own business.
func (l *link) next(f *frame) error {
	for {
		if err := l.read(f); err != nil || f.kind != kindProof {
			return err
		}
		proof, err := codec.Decode[[]byte](f.body)
		if err != nil {
			return fault.Invalidf("bad frame: %w", err)
		}
		if l.secured != nil {
			l.secured.AcceptProof(proof)
		}
	}
}

// read reads one frame. A large call that there is no memory for is refused unread.
func (l *link) read(f *frame) error {
	for {
		l.midFrame = false
		size, err := readLength(l.reader)
		if err != nil {
			return err
		}
		if l.midFrame = size <= eagerSize; l.midFrame || size > MaxFrameSize {
			return readPayload(l.reader, size, MaxFrameSize, f)
		}
		refusal := l.account.reserve(int(size))
		if refusal == nil {
			defer l.account.release(int(size))
			return readPayload(l.reader, size, MaxFrameSize, f)
		}
		id, err := skipCall(l.reader, int(size))
		if err != nil || id == 0 {
			return cmp.Or(err, refusal)
		}
		if err := l.send(context.Background(), &frame{kind: kindError, id: id, err: refusal}, nil); err != nil {
			return err
		}
	}
}
