// Package proc runs real programs in tests. Whatever it starts is killed when
// the test ends or dies, with the children that stayed in its process group.
// On Windows, a test that uses it is skipped.
package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It only turns a hang into a failure.
const Patience = 30 * time.Second

// A Process is a program that a test started. Its methods fail the test, so
// they belong on the test's goroutine.
type Process struct {
	Stdout, Stderr *Output

	t     testing.TB
	cmd   *exec.Cmd
	ended chan struct{}
}

// Command is exec.Command in an environment without the user's DJINN_*
// variables, in which Djinn keeps to the loopback. Append to Env to change that.
func Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DJINN_") })
	cmd.Env = append(cmd.Env, "DJINN_IFACE=lo")
	return cmd
}

// Start starts cmd, and collects each output that cmd sends nowhere else.
// If the test fails, the end of the output is logged.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	needUnix(t)
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	p.Stdout, p.Stderr = newOutput(p), newOutput(p)
	if cmd.Stdout == nil {
		cmd.Stdout = writer{p.Stdout}
	}
	if cmd.Stderr == nil {
		cmd.Stderr = writer{p.Stderr}
	}
	cmd.WaitDelay = time.Second // Its children may hold the pipes open.
	release, err := guard(cmd)
	if err != nil {
		t.Fatalf("start %s: %v", p, err)
	}
	if err := cmd.Start(); err != nil {
		release()
		t.Fatalf("start %s: %v", p, err)
	}
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended, or left its group.
		release()
		<-p.ended
		if t.Failed() {
			t.Logf("%s: %s\nstdout:\n%s\nstderr:\n%s", p, cmd.ProcessState, p.Stdout.tail(), p.Stderr.tail())
		}
	})
	return p
}

// Run runs cmd to its end and returns its standard output. The status must be 0.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	p := Start(t, cmd)
	if status := p.Wait(); status != 0 {
		t.Fatalf("%s ended with status %d", p, status)
	}
	return p.Stdout.String()
}

// String returns the command line.
func (p *Process) String() string {
	return fmt.Sprintf("%s %q", filepath.Base(p.cmd.Path), p.cmd.Args[1:])
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process alone, which must not have ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signal %s: %v", p, err)
	}
}

// Stop interrupts the process, as Ctrl-C does, and waits for its status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(os.Interrupt)
	return p.Wait()
}

// Kill kills the process, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(os.Kill)
	p.Wait()
}

// Done is closed once the process has ended and its output is collected.
func (p *Process) Done() <-chan struct{} { return p.ended }

// Wait returns the exit status, or -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not end within %s", p, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Eventually polls until holds returns true, for what no output announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Patience, what)
		}
	}
}
