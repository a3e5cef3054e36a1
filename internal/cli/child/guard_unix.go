//go:build unix

package child

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// guardScript kills the group $0 when its input closes, or when the seconds on the last line have passed.
const guardScript = `trap '' HUP INT TERM
timer=
while read -r seconds; do
	[ -z "$timer" ] || { kill -s USR1 "$timer"; wait "$timer"; }
	{
		trap 'kill -s KILL $!; wait; exit' USR1
		sleep "$seconds" &
		wait $! && kill -s KILL -- "-$0"
	} &
	timer=$!
done
kill -s KILL -- "-$0" 0`

// A guard is a shell that kills a process group when this process cannot, being dead or stopped.
// It is nil where there is no shell, as in a bare container. That leaves the parent-death
// signal, which reaches the group's leader alone.
type guard struct {
	shell *exec.Cmd
	input io.Writer
}

func startGuard(group int) *guard {
	shell := exec.Command("/bin/sh", "-c", guardScript, strconv.Itoa(group))
	// In its own session it is out of reach of signals for our group, and drops a stop that comes just as it is
	// forked. In a mere group of its own it would obey that before its exec, and Start would never return.
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return nil
	}
	return &guard{shell, input}
}

func (g *guard) killAfter(d time.Duration) {
	if g != nil {
		_, _ = fmt.Fprintf(g.input, "%.3f\n", max(d, 0).Seconds()) // fails only once released
	}
}

func (g *guard) release() {
	if g != nil {
		_ = syscall.Kill(-g.shell.Process.Pid, syscall.SIGKILL)
		_ = g.shell.Wait() // which closes the pipe
	}
}
