// Package child runs a user's command as if the user had run it: it gets the
// terminal and this process's signals, and its status is reported as a shell
// would. It has a process group of its own, so that all of it can be ended.
package child

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Command says what to run.
type Command struct {
	// Args holds the program and its arguments. No shell reads them.
	Args []string
	// Env holds NAME=VALUE pairs to add to this process's own.
	Env []string
	// Stdin and Stdout default to this process's own.
	Stdin, Stdout *os.File
}

// Check reports a program that cannot be found or run, as bad input.
func (c Command) Check() error {
	if _, err := exec.LookPath(c.Args[0]); err != nil {
		return fault.Invalidf("%w", err)
	}
	return nil
}

// A Process is a running command. If this process dies, its whole group is killed.
type Process struct {
	group *group
	done  chan struct{}
	// These are final once done closes.
	status      int
	interrupted bool
}

// Start starts c, and passes signals on to it until it exits.
func Start(c Command) (*Process, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	p := &Process{done: make(chan struct{})}
	started := make(chan error)
	go p.run(cmd, started)
	if err := <-started; err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	return p, nil
}

func (p *Process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)

	signals := make(chan os.Signal, len(forwarded))
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup, which the child inherits
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	var err error
	p.group, err = startGroup(cmd)
	if started <- err; err != nil {
		return
	}
	exited := make(chan int)
	go func() { exited <- p.group.wait() }()
	for {
		select {
		case s := <-signals:
			p.interrupted = p.interrupted || s == os.Interrupt || s == syscall.SIGTERM
			p.group.forward(s)
		case p.status = <-exited:
			return
		}
	}
}

// Done is closed when the command has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the command's exit status, which is 128 plus the number of a signal that ended it.
func (p *Process) Wait() int {
	<-p.done
	return p.status
}

// Interrupted waits for the command, and reports whether it was passed a SIGINT or SIGTERM.
func (p *Process) Interrupted() bool {
	<-p.done
	return p.interrupted
}

// Stop ends the command and everything in its process group. It asks first,
// and kills what is left when the command has exited or grace has passed.
func (p *Process) Stop(grace time.Duration) {
	if grace > 0 {
		p.group.terminate()
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
	p.group.kill()
	<-p.done
}
