package host

import (
	"io"
	"math/bits"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
)

// uploadPatience is how long an unfinished restore is kept.
const uploadPatience = time.Minute

var errUploadEnded = fault.Invalidf("another restore has begun, or this one paused for over %v", uploadPatience)

// storeContents are those of a store that is not running.
type storeContents = raftlog.Contents[machine.Result]

// maxBackupSize allows for any backup of a store with the given cap, and for
// one with a smaller cap, as far as the address space does.
func maxBackupSize(storeCap int64) int64 {
	if bits.UintSize == 32 {
		return 1200 << 20
	}
	return max(2000<<20, storeCap, 2*storeCap) // The last may overflow.
}

// An upload reads one backup into a machine as its parts arrive. The first part of another replaces it.
type upload struct {
	mu      sync.Mutex
	id      uuid.UUID
	size    int64
	touched time.Time
	parts   *io.PipeWriter // nil unless one is in progress
	loaded  chan loadResult
}

type loadResult struct {
	contents *storeContents
	err      error
}

// add returns the backup's contents when it is given the last part.
func (u *upload) add(part admin.Part, maxSize int64) (*storeContents, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if part.Offset == 0 {
		u.begin(part.Upload)
	}
	if u.parts == nil || part.Upload != u.id || part.Offset != u.size {
		return nil, errUploadEnded
	}
	if u.size, u.touched = u.size+int64(len(part.Data)), time.Now(); u.size > maxSize {
		u.end(errUploadEnded)
		return nil, fault.Errorf(fault.ErrLimit, "the backup is larger than %d MiB, the most that this server restores", maxSize>>20)
	}
	if _, err := u.parts.Write(part.Data); err == nil && !part.Last {
		return nil, nil
	}
	result := u.end(nil) // which has the cause of a failed write
	return result.contents, result.err
}

func (u *upload) begin(id uuid.UUID) {
	u.end(errUploadEnded)
	backup, parts := io.Pipe()
	loaded := make(chan loadResult, 1)
	u.id, u.size, u.parts, u.loaded = id, 0, parts, loaded
	go func() {
		defer backup.Close()
		contents, err := raftlog.Load(machine.NewMachine(), backup)
		loaded <- loadResult{contents, err}
	}()
}

// end tells the reader that no more comes, and waits for it.
func (u *upload) end(cause error) loadResult {
	if u.parts == nil {
		return loadResult{}
	}
	u.parts.CloseWithError(cause)
	u.parts = nil
	return <-u.loaded
}

// dropIfIdle ends an upload that has paused for as long as patience.
func (u *upload) dropIfIdle(patience time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.touched) >= patience {
		u.end(errUploadEnded)
	}
}
