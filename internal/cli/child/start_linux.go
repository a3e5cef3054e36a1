package child

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startDespiteStops is cmd.Start for a command in a new process group. If that is stopped between
// its fork and its exec, as by Ctrl-Z, Start waits for ever, and no shell knows the group to continue it.
// It still waits if a collection falls in that same instant: the runtime then waits for the forking thread.
func startDespiteStops(cmd *exec.Cmd) error {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2) // The forking thread keeps its processor until the exec.
	}
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, unix.SIGCHLD)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for range changes {
			if pid := stoppedChild(); pid != 0 && !hasExecuted(pid) {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	})
	err := cmd.Start()
	signal.Stop(changes)
	close(changes)
	watcher.Wait()
	return err
}

// stoppedChild returns the ID of a stopped child, or 0. The stop can still be waited for.
func stoppedChild() int {
	// unix.Siginfo does not name the fields that follow its header.
	type childInfo struct {
		_   [3]int32
		_   [0]uintptr
		pid int32
	}
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid)
}

// hasExecuted takes a child that leads its group, or its session. POSIX lets a parent set the group only before the exec.
func hasExecuted(pid int) bool { return unix.Setpgid(pid, pid) != nil }
