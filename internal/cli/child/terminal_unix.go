//go:build unix

package child

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// A terminal is this process's controlling terminal. A nil one belongs to nobody.
type terminal struct{ fd int }

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd}
}

func isControllingTerminal(file *os.File) bool {
	_, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return err == nil
}

func ownGroup() int {
	id, _ := unix.Getpgid(0) // cannot fail for the caller itself
	return id
}

func (t *terminal) belongsTo(group int) bool {
	if t == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == group
}

func (t *terminal) isOurs() bool { return t.belongsTo(ownGroup()) }

func (t *terminal) giveTo(group int) {
	// A background process that sets the foreground group is stopped unless it ignores this.
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // fails only once the terminal or the group has gone
}

func (t *terminal) takeFrom(group int) {
	if t.belongsTo(group) {
		t.giveTo(ownGroup())
	}
}

func (t *terminal) close() {
	if t != nil {
		_ = unix.Close(t.fd)
	}
}
