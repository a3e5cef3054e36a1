//go:build unix

package child

import (
	"os/exec"
	"strconv"
	"syscall"
)

// guard has a process group killed if this process dies before it calls release.
// A shell does that when its input closes. Without one, as in a bare container,
// there is only the parent-death signal, which reaches the group's leader alone.
func guard(group int) (release func()) {
	shell := exec.Command("/bin/sh", "-c", `read _; kill -s KILL -- "-$0"`, strconv.Itoa(group))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals for our own group
	if _, err := shell.StdinPipe(); err != nil || shell.Start() != nil {
		return func() {}
	}
	return func() {
		_ = shell.Process.Kill()
		_ = shell.Wait() // which closes the pipe
	}
}
