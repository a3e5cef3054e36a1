//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package child

import (
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const getModes, setModes = unix.TIOCGETA, unix.TIOCSETA

// dieWithParent has no counterpart outside Linux.
func dieWithParent(*syscall.SysProcAttr) {}

// startDespiteStops is a plain start here. Finding a child that stopped before its exec takes waitid, which Go has only on Linux.
func startDespiteStops(cmd *exec.Cmd) error { return cmd.Start() }

// raise takes a signal's default action, although it is caught. SIGSTOP stands in for the stop
// signals, but not in the session's first group, which no shell could resume.
func raise(s unix.Signal) {
	if s == unix.SIGINT {
		signal.Reset(s)
		_ = unix.Kill(unix.Getpid(), s)
		time.Sleep(signalWait) // Another thread may be the one to take it.
	} else if session, _ := unix.Getsid(0); session != ownGroup() {
		_ = unix.Kill(unix.Getpid(), unix.SIGSTOP)
	}
}
