package child

import (
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// InForeground is false, since Windows has no job control.
func InForeground() bool { return false }

// RaiseInterrupt does nothing, since no shell on Windows needs it.
func RaiseInterrupt() {}

// StdoutIsBroken is false, since Windows cannot tell without writing.
func StdoutIsBroken() bool { return false }

// A group is a job object. Closing it, as this process's death does, ends everything in it.
type group struct {
	cmd      *exec.Cmd
	closeJob func()
	// signals are caught only so that this process outlasts the command: the console tells every process attached to it.
	signals chan os.Signal
}

func startGroup(c Command, _ *Process) (*group, error) {
	cmd := c.prepare()
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{cmd, sync.OnceFunc(func() { _ = windows.CloseHandle(job) }), make(chan os.Signal, 1)}
	signal.Notify(g.signals, os.Interrupt, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		signal.Stop(g.signals)
		g.closeJob()
		return nil, err
	}
	if err := enrol(job, cmd.Process.Pid); err != nil {
		g.kill()
		g.wait()
		return nil, err
	}
	return g, nil
}

func enrol(job windows.Handle, pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	return windows.AssignProcessToJobObject(job, process)
}

func (g *group) wait() Outcome {
	defer signal.Stop(g.signals)
	_ = g.cmd.Wait() // the state says how it ended
	g.closeJob()
	return Outcome{Status: g.cmd.ProcessState.ExitCode(), Interrupted: len(g.signals) > 0}
}

// killAfter has nothing to do, since no console stops this process.
func (g *group) killAfter(time.Duration) {}

// terminate kills, since Windows has no way to ask.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	_ = g.cmd.Process.Kill() // fails only if it has exited
	g.closeJob()
}
