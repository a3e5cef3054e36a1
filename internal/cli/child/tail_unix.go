//go:build unix

package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// maxPipeSize is the most that a pipe holds.
const maxPipeSize = 1 << 20

// drainAndLeave copies what the pipe holds. If a process still has its other end, it leaves the pipe
// to cat, which ends when that process does. Without a reader, a daemon would die of SIGPIPE.
func drainAndLeave(w io.Writer, pipe *os.File) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	ended := false
	_ = raw.Control(func(fd uintptr) { // It fails only for a closed file.
		buffer := make([]byte, 32<<10)
		for left := maxPipeSize; left > 0 && !ended; {
			n, err := syscall.Read(int(fd), buffer) // The pipe does not block.
			if errors.Is(err, syscall.EAGAIN) {
				return
			} else if n > 0 {
				_, err = w.Write(buffer[:n])
			}
			left, ended = left-n, n <= 0 || err != nil
		}
	})
	if ended {
		return
	}
	cat := exec.Command("cat")
	cat.Stdin, cat.Stdout, cat.SysProcAttr = pipe, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	if cat.Start() == nil {
		go func() { _ = cat.Wait() }() // It may outlast this process.
	}
}
