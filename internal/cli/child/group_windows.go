package child

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// These are caught only so that this process outlasts the command.
var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

// A group is a job object. Closing it, as this process's death does, ends everything in it.
type group struct {
	cmd      *exec.Cmd
	closeJob func()
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{cmd, sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	if err := cmd.Start(); err != nil {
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

func (g *group) wait() (status int) {
	_ = g.cmd.Wait() // the state says how it ended
	g.closeJob()
	return g.cmd.ProcessState.ExitCode()
}

// forward has nothing to do: the console tells every process attached to it.
func (g *group) forward(os.Signal) {}

// terminate kills, since Windows has no way to ask.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	_ = g.cmd.Process.Kill() // fails only if it has exited
	g.closeJob()
}
