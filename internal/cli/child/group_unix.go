//go:build unix

package child

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// endings are the signals that ask a program to end.
	endings   = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT}
	forwarded = append([]os.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}, endings...)
)

const (
	// signalWait bounds the wait for a signal that is already on its way.
	signalWait = time.Second
	// drainPoll paces the checks for an empty group, which no event announces.
	drainPoll     = 10 * time.Millisecond
	statusUnknown = 255
)

// A group is a process group, led by the command.
type group struct {
	id      int
	leader  *os.Process
	guard   *guard
	grace   time.Duration
	overdue func() bool

	// terminated says that the whole group was asked to end, and killed that it was made to.
	terminated, killed atomic.Bool

	// What follows belongs to the goroutine that calls wait.
	signals  chan os.Signal
	received []os.Signal // those of endings that were passed on
	exited   bool
	state    unix.WaitStatus // how the leader exited
	outcome  Outcome
	jobControl
}

func startGroup(c Command, p *Process) (*group, error) {
	g := &group{grace: c.Grace, overdue: p.Overdue, signals: make(chan os.Signal, 32)}
	takeStops(p.done)
	signal.Notify(g.signals, unix.SIGCHLD, unix.SIGCONT)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup, which the command inherits
			signal.Notify(g.signals, s)
		}
	}
	cmd := c.prepare()
	g.wantsTerminal = usesTerminalAlone(cmd)
	err := g.start(cmd)
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!", which execvp gives to the shell
		c.Args = append([]string{"/bin/sh", "--", cmd.Path}, c.Args[1:]...)
		err = g.start(c.prepare())
	}
	if err != nil {
		signal.Stop(g.signals)
		return nil, err
	}
	g.guard = startGuard(g.id)
	return g, nil
}

func (g *group) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	if g.hasTerminal = g.wantsTerminal && tty().isOurs(); g.hasTerminal {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, tty().fd
		g.modes = tty().modes()
	}
	if err := startDespiteStops(cmd); err != nil {
		if g.hasTerminal {
			tty().giveTo(ownGroup())
		}
		return err
	}
	g.leader, g.id = cmd.Process, cmd.Process.Pid
	return nil
}

func (g *group) wait() Outcome {
	defer signal.Stop(g.signals)
	for !g.exited {
		g.handleEvent(nil)
	}
	_ = g.leader.Release()
	hadTerminal := g.hasTerminal
	g.takeTerminal()
	if g.wasCutShort() {
		g.drain()
	} else {
		g.outcome.LeftBehind = !g.isEmpty()
	}
	g.guard.release()
	if g.state.Signaled() {
		tty().restore(g.modes) // as a shell does, which will not see this death
		if hadTerminal {
			g.shareWithJob(g.state.Signal())
		}
		g.outcome.ByKeyboard = g.state.Signal() == unix.SIGINT && tty().isOurs()
	}
	g.returnStops()
	g.outcome.Interrupted = len(g.received) > 0
	return g.outcome
}

// handleEvent waits for one signal or timer, and acts on it.
func (g *group) handleEvent(timeout <-chan time.Time) {
	select {
	case s := <-g.signals:
		switch s {
		case unix.SIGCHLD:
			g.reap()
		case unix.SIGCONT:
			g.resume()
		default:
			g.forward(s.(unix.Signal))
		}
	case s := <-stops:
		g.askedToStop(s.(unix.Signal))
	case <-g.settled:
		g.suspend()
	case <-g.stopRefused:
		g.carryOn()
	case <-timeout:
	}
}

// reap calls wait4 itself, because os.Process does not report stops.
func (g *group) reap() {
	if g.exited {
		return
	}
	pid, err := unix.Wait4(g.id, &g.state, unix.WUNTRACED|unix.WNOHANG, nil)
	switch {
	case err != nil:
		g.exited, g.state, g.outcome.Status = true, 0, statusUnknown
	case pid == 0:
	case g.state.Stopped():
		g.followStop(g.state.StopSignal())
	case g.state.Signaled():
		g.exited, g.outcome.Status = true, 128+int(g.state.Signal())
	default:
		g.exited, g.outcome.Status = true, g.state.ExitStatus()
	}
}

func (g *group) forward(s unix.Signal) {
	g.send(s)
	if !slices.Contains(endings, os.Signal(s)) {
		return
	}
	if !slices.Contains(g.received, os.Signal(s)) {
		g.received = append(g.received, s)
	}
	if s == unix.SIGINT || s == unix.SIGTERM { // Servers take the other two as orders to reload or report.
		g.terminated.Store(true)
	}
	if g.stopping == 0 {
		g.send(unix.SIGCONT) // A stopped process would never act on it.
	}
}

// wasCutShort reports whether the command was asked to end, or has the status of a death by signal.
func (g *group) wasCutShort() bool {
	return g.terminated.Load() || g.outcome.Status > 128 && g.outcome.Status < 128+32
}

// drain gives the rest of the group its grace, and kills what is left.
func (g *group) drain() {
	if !g.terminated.Load() && !slices.Contains(endings, os.Signal(unix.Signal(g.outcome.Status-128))) {
		g.terminate() // The command crashed or was killed, so the rest has heard nothing.
	}
	for end := time.Now().Add(g.grace); !g.isEmpty(); g.handleEvent(time.After(drainPoll)) {
		if g.killed.Load() || time.Now().After(end) {
			g.kill()
			return
		}
	}
}

func (g *group) isEmpty() bool {
	_, _ = unix.Wait4(-g.id, nil, unix.WNOHANG, nil) // Orphans are ours if we are a container's first process.
	return errors.Is(unix.Kill(-g.id, 0), unix.ESRCH)
}

// shareWithJob sends our own group a signal that the terminal sent to the command's
// alone. Without that, a script or a worker would go on to its next command after Ctrl-C.
func (g *group) shareWithJob(s unix.Signal) {
	fromTerminal := s == unix.SIGINT || s == unix.SIGQUIT || s == unix.SIGHUP && tty().hasHungUp()
	if !fromTerminal || signal.Ignored(s) || slices.Contains(g.received, os.Signal(s)) {
		return
	}
	g.received = append(g.received, s)
	_ = unix.Kill(0, s)
	for timeout := time.After(signalWait); ; { // Our own copy must arrive while it is still caught.
		select {
		case got := <-g.signals:
			if got == s {
				return
			}
		case <-timeout:
			return
		}
	}
}

// send ignores its error, which means that the group has gone.
func (g *group) send(s unix.Signal) { _ = unix.Kill(-g.id, s) }

func (g *group) terminate() {
	g.terminated.Store(true)
	g.send(unix.SIGTERM)
	g.send(unix.SIGCONT)
}

func (g *group) kill() {
	g.killed.Store(true)
	g.send(unix.SIGKILL)
}

func (g *group) killAfter(d time.Duration) { g.guard.killAfter(d) }
