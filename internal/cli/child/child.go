// Package child runs a user's command as if the user had run it: it gets the
// terminal and this process's signals, and its status is reported as a shell
// would. It has a process group of its own, so that all of it can be ended.
package child

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Command says what to run.
type Command struct {
	// Args holds the program and its arguments. No shell reads them.
	Args []string
	// Env holds NAME=VALUE pairs to add to this process's own.
	Env []string
	// Stdin, Stdout and Stderr default to this process's own.
	Stdin, Stdout, Stderr *os.File
	// Grace is how long the rest of the group may outlive a command that was told
	// to end, or that a signal ended. What any other command leaves behind runs on.
	Grace time.Duration
}

// Check reports a program that cannot be found or run, as bad input.
func (c Command) Check() error {
	if _, err := exec.LookPath(c.Args[0]); err != nil && !isOnRelativePath(err) {
		return fault.Invalidf("%w", err)
	}
	return nil
}

// isOnRelativePath reports a program that Go refuses and a shell runs: one found through
// an entry of PATH such as "bin". Windows also looks where the user never told it to.
func isOnRelativePath(err error) bool {
	return errors.Is(err, exec.ErrDot) && runtime.GOOS != "windows"
}

func (c Command) prepare() *exec.Cmd {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	if isOnRelativePath(cmd.Err) {
		cmd.Err = nil
	}
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	if c.Stderr != nil {
		cmd.Stderr = c.Stderr
	}
	return cmd
}

// An Outcome says how a command ended.
type Outcome struct {
	// Status is the exit status, or 128 plus the number of a signal that ended it.
	Status int
	// Interrupted says that this process got a SIGINT, SIGTERM, SIGHUP or SIGQUIT meanwhile.
	Interrupted bool
	// ByKeyboard says that it died of SIGINT in the foreground of a terminal. See [RaiseInterrupt].
	ByKeyboard bool
	// LeftBehind says that other processes of its group run on.
	LeftBehind bool
}

// A Process is a running command. If this process dies, its whole group is killed.
type Process struct {
	group    *group
	deadline atomic.Pointer[time.Time]
	done     chan struct{}
	outcome  Outcome // final once done closes
}

// Start starts c, and passes signals on to it until it ends. One command runs at a time.
// From then on, a write to a closed stdout or stderr fails, and does not kill this process.
func Start(c Command) (*Process, error) {
	p := &Process{done: make(chan struct{})}
	started := make(chan error)
	go p.run(c, started)
	if err := <-started; err != nil {
		return nil, fault.Invalidf("%w", err)
	}
	return p, nil
}

func (p *Process) run(c Command, started chan<- error) {
	// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.done)

	var err error
	p.group, err = startGroup(c, p)
	if started <- err; err == nil {
		p.outcome = p.group.wait()
	}
}

// Done is closed when the command has exited, and any grace for its group is over.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns once Done is closed.
func (p *Process) Wait() Outcome {
	<-p.done
	return p.outcome
}

// KillAfter has the group killed after d, even if this process is stopped by then.
// A later call puts that off, unless it would gain less than a twentieth of d.
func (p *Process) KillAfter(d time.Duration) {
	deadline := time.Now().Add(d)
	if old := p.deadline.Load(); old == nil || deadline.Sub(*old) > d/20 {
		p.deadline.Store(&deadline)
		p.group.killAfter(d)
	}
}

// Overdue reports whether the time given to KillAfter has passed.
func (p *Process) Overdue() bool {
	deadline := p.deadline.Load()
	return deadline != nil && time.Now().After(*deadline)
}

// Stop asks everything in the command's process group to end, and kills what is left after grace.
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
