package wal

import (
	"errors"
	"os"
	"syscall"
)

// datasync leaves out the file's times, which would cost a write to the file system's journal.
func datasync(f *os.File) error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
