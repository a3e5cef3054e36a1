package child

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const getModes, setModes = unix.TCGETS, unix.TCSETS

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// An action has room for the kernel's struct sigaction, which begins with the handler. Zero is the default action.
type action [8]uintptr

// swapAction sets what a signal does, unless next is nil, and returns what it did.
func swapAction(s unix.Signal, next *action) (previous action) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), maskSize, 0, 0)
	return previous
}

// isIgnored is signal.Ignored for the stop signals, which Go does not look at when it starts.
func isIgnored(s unix.Signal) bool {
	const ignore = 1 // SIG_IGN
	return swapAction(s, nil)[0] == ignore
}

// raise takes a signal's default action, although it is caught. After a stop, it returns when the process goes on.
func raise(s unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	caught := swapAction(s, new(action))
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), s)
	swapAction(s, &caught)
}
