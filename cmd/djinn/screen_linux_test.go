package main

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// A screen is the user's side of a pseudo-terminal, on which an interactive shell runs.
type screen struct {
	t        *testing.T
	keyboard io.WriteCloser

	mu     sync.Mutex
	unread string
}

func openScreen(t *testing.T, sh *shell) *screen {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0) // so that Close ends a Read
	must(err)
	user := os.NewFile(uintptr(fd), "/dev/ptmx")
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	device, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer device.Close()

	cmd := proc.Command("sh", "-i")
	cmd.Env = append(sh.command().Env, "PS1=prompt> ", "ENV=")
	cmd.Dir = sh.dir
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(cmd.Start())
	s := &screen{t: t, keyboard: user}
	go func() { _, _ = io.Copy(s, user) }() // until the terminal closes
	t.Cleanup(func() {
		killSession(cmd.Process.Pid)
		_ = cmd.Wait()
		_ = user.Close()
		if t.Failed() {
			s.mu.Lock()
			defer s.mu.Unlock()
			t.Logf("the screen ends with %q", s.unread)
		}
	})
	s.press("", "prompt> ")
	return s
}

// processStatus returns the state, parent, group and session of a process, or nil once it has ended.
func processStatus(pid string) []string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return nil
	}
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 3 && fields[0] != "Z" {
		return fields[:4]
	}
	return nil
}

// killSession ends a shell and its jobs, even those that would outlive a hang-up.
func killSession(leader int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if status := processStatus(entry.Name()); err == nil && status != nil && status[3] == strconv.Itoa(leader) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(text)
	return len(text), nil
}

// hangUp closes the terminal's window.
func (s *screen) hangUp() { _ = s.keyboard.Close() }

// press types keys, and waits for want to show.
func (s *screen) press(keys, want string) {
	s.t.Helper()
	if _, err := io.WriteString(s.keyboard, keys); err != nil {
		s.t.Fatal(err)
	}
	proc.Eventually(s.t, want, func() (shown bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, rest, shown := strings.Cut(s.unread, want)
		if shown {
			s.unread = rest
		}
		return shown
	})
}
