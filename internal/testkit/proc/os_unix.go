//go:build unix

package proc

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
)

// Programs inherit an ignored signal but not a caught one. So they hear these even if the tests run under nohup, or in the background.
func init() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

func needUnix(testing.TB) {}

// guard puts cmd in a process group whose leader kills it all when release is
// called, or when this process dies: either closes the leader's input.
func guard(cmd *exec.Cmd) (release func(), err error) {
	leader := exec.Command("/bin/sh", "-c", `trap "" HUP INT TERM; read -r _; kill -s KILL 0`)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	return func() {
		lifeline.Close()
		_ = leader.Wait() // It ends by its own signal.
	}, nil
}

// lock keeps other test processes out of dir.
func lock(dir string) (unlock func(), err error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}
