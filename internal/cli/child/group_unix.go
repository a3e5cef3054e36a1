//go:build unix

package child

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH}

// A group is a process group, led by the command.
type group struct {
	leader   *os.Process
	id       int
	terminal *terminal // nil without one
	unguard  func()
}

// startGroup gives the terminal at once to a command whose input it is. Any
// other gets it on first asking, so that a script's background job does not
// take the terminal from the script.
func startGroup(cmd *exec.Cmd) (*group, error) {
	g := &group{terminal: openTerminal()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	foreground := g.terminal.isOurs() && isControllingTerminal(cmd.Stdin.(*os.File))
	if foreground {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, g.terminal.fd
	}
	if err := cmd.Start(); err != nil {
		if foreground {
			g.terminal.giveTo(ownGroup())
		}
		g.terminal.close()
		return nil, err
	}
	g.leader, g.id = cmd.Process, cmd.Process.Pid
	g.unguard = guard(g.id)
	return g, nil
}

// wait calls wait4 itself, because os.Process does not report stops.
func (g *group) wait() (status int) {
	defer func() {
		g.unguard()
		g.terminal.takeFrom(g.id)
		g.terminal.close()
		_ = g.leader.Release()
	}()
	for {
		var state unix.WaitStatus
		_, err := unix.Wait4(g.id, &state, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return statusUnknown
		case state.Stopped():
			g.followStop(state.StopSignal())
		case state.Signaled():
			return 128 + int(state.Signal())
		default:
			return state.ExitStatus()
		}
	}
}

const statusUnknown = 255

// followStop makes job control work through this process: when the terminal
// stops the command we stop too, so that the shell sees it, and both go on together.
func (g *group) followStop(cause unix.Signal) {
	if g.terminal == nil || cause == unix.SIGSTOP {
		return
	}
	if cause == unix.SIGTSTP || !g.terminal.isOurs() {
		continued := make(chan os.Signal, 1)
		signal.Notify(continued, unix.SIGCONT)
		defer signal.Stop(continued)
		g.terminal.takeFrom(g.id)
		_ = unix.Kill(0, unix.SIGTSTP)
		select {
		case <-continued:
		case <-time.After(stopWait):
		}
	}
	if g.terminal.isOurs() {
		g.terminal.giveTo(g.id)
	}
	g.forward(unix.SIGCONT)
}

// stopWait bounds the wait to be stopped: the kernel drops SIGTSTP where no shell could undo it.
const stopWait = time.Second

// forward ignores its error, which means that the group has gone.
func (g *group) forward(s os.Signal) { _ = unix.Kill(-g.id, s.(unix.Signal)) }

func (g *group) terminate() { g.forward(unix.SIGTERM) }
func (g *group) kill()      { g.forward(unix.SIGKILL) }
