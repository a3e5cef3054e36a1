//go:build unix

package servercmd

import (
	"os"
	"syscall"
)

// polledStdin returns stdin as a file that Go's poller waits on. A read that
// blocks keeps its thread, so each request would have to wake another.
func polledStdin() *os.File {
	if syscall.SetNonblock(syscall.Stdin, true) != nil {
		return os.Stdin
	}
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}
