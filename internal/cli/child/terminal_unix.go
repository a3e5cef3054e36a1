//go:build unix

package child

import (
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// A terminal is this process's controlling terminal. A nil one belongs to nobody.
type terminal struct{ fd int }

var tty = sync.OnceValue(func() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd}
})

// InForeground reports whether this process is in the foreground of a terminal.
func InForeground() bool { return tty().isOurs() }

// RaiseInterrupt ends this process by SIGINT. A shell takes any other end, even
// status 130, to mean that the program dealt with Ctrl-C, and goes on with its loop.
func RaiseInterrupt() { raise(unix.SIGINT) }

// StdoutIsBroken reports whether stdout is a pipe that nobody reads any more, or a terminal that has hung up.
func StdoutIsBroken() bool {
	stdout := []unix.PollFd{{Fd: 1, Events: unix.POLLOUT}}
	_, err := unix.Poll(stdout, 0)
	return err == nil && stdout[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// usesTerminalAlone reports whether cmd should have the terminal from its start. Any other command gets it
// on first asking, so that it is not taken from a pager, nor from a script by its background job.
func usesTerminalAlone(cmd *exec.Cmd) bool {
	_, err := unix.IoctlGetInt(int(cmd.Stdin.(*os.File).Fd()), unix.TIOCGPGRP)
	return err == nil && !isPipe(cmd.Stdout.(*os.File)) && !isPipe(os.Stderr)
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 // ksh makes its pipes of sockets
}

func ownGroup() int {
	id, _ := unix.Getpgid(0) // cannot fail for the caller itself
	return id
}

// foreground returns the process group that has the terminal, or 0.
func (t *terminal) foreground() int {
	if t == nil {
		return 0
	}
	group, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return group
}

func (t *terminal) belongsTo(group int) bool { return group != 0 && t.foreground() == group }
func (t *terminal) isOurs() bool             { return t.belongsTo(ownGroup()) }
func (t *terminal) hasHungUp() bool          { return t.foreground() == 0 }

func (t *terminal) giveTo(group int) {
	// A background process may set the foreground group only while it ignores this. No later command must inherit that.
	signal.Ignore(unix.SIGTTOU)
	defer signal.Notify(stops, unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // fails only once the terminal or the group has gone
}

// modes returns settings such as echo, or nil.
func (t *terminal) modes() *unix.Termios {
	modes, err := unix.IoctlGetTermios(t.fd, getModes)
	if err != nil {
		return nil
	}
	return modes
}

func (t *terminal) restore(modes *unix.Termios) {
	if modes != nil && t.isOurs() {
		_ = unix.IoctlSetTermios(t.fd, setModes, modes) // fails only once the terminal has gone
	}
}
