package fault

import (
	"runtime"
	"syscall"
)

// Windows has error numbers of its own. There, names such as syscall.ENOSPC stand
// for invented values that no call returns.
const (
	windowsHandleDiskFull    = syscall.Errno(39)
	windowsDiskFull          = syscall.Errno(112)
	windowsConnectionRefused = syscall.Errno(1225)
	windowsDiskQuotaExceeded = syscall.Errno(1295)
	winsockConnectionRefused = syscall.Errno(10061)
)

// IsRefused reports whether err says that nothing listens at a port.
func IsRefused(err error) bool {
	return IsAny(err, syscall.ECONNREFUSED, winsockConnectionRefused, windowsConnectionRefused)
}

// IsDiskFull reports whether err says that a disk, or a quota, has no room.
func IsDiskFull(err error) bool { return isDiskFull(err, runtime.GOOS) }

func isDiskFull(err error, system string) bool {
	if system == "windows" { // Its small numbers mean other things elsewhere.
		return IsAny(err, windowsDiskFull, windowsHandleDiskFull, windowsDiskQuotaExceeded)
	}
	return IsAny(err, syscall.ENOSPC, syscall.EDQUOT)
}
