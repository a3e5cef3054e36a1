package child

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openTerminal is [os.Pipe] for a pseudo-terminal of the size of our stderr, which passes bytes on unchanged.
func openTerminal() (master, slave *os.File, err error) {
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	raw, _ := master.SyscallConn() // Neither fails for an open file. Fd would make it block.
	_ = raw.Control(func(fd uintptr) {
		if err = imitateStderr(int(fd)); err == nil {
			slave, err = openSlave(int(fd))
		}
	})
	if err != nil {
		_ = master.Close()
		return nil, nil, err
	}
	return master, slave, nil
}

func imitateStderr(master int) error {
	size, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ)
	if err != nil {
		return err
	}
	modes, err := unix.IoctlGetTermios(master, getModes)
	if err != nil {
		return err
	}
	modes.Oflag &^= unix.OPOST // The real terminal does that.
	if err := unix.IoctlSetTermios(master, setModes, modes); err != nil {
		return err
	}
	return unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, size)
}

// openSlave opens the command's side for writing alone. No keys ever come there, so a pager
// that looks for them on its stderr must fail, and turn to /dev/tty.
func openSlave(master int) (*os.File, error) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return nil, err
	}
	path := "/dev/pts/" + strconv.Itoa(int(number))
	if err := os.Chmod(path, 0o200); err != nil {
		return nil, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|unix.O_NOCTTY, 0)
}
