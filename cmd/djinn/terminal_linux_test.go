package main

import (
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
	keyboard io.Writer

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
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	must(err)
	must(unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN)
	must(err)
	device, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer device.Close()

	cmd := proc.Command("sh", "-i")
	cmd.Env = append(sh.command().Env, "PS1=prompt> ", "ENV=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(cmd.Start())
	s := &screen{t: t, keyboard: user}
	go func() { _, _ = io.Copy(s, user) }() // until the terminal closes
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // which hangs up on its jobs
		_ = cmd.Wait()
		_ = user.Close()
		if t.Failed() {
			s.mu.Lock()
			defer s.mu.Unlock()
			t.Logf("the screen ends with %q", s.unread)
		}
	})
	return s
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(text)
	return len(text), nil
}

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

func TestAChildGetsTheTerminalAndJobControlWorks(t *testing.T) {
	s := openScreen(t, newShell(t))
	s.press("", "prompt> ")
	s.press(`"$DJINN" register echo -- sh -c 'while read word; do echo "got-$word"; done'`+"\none\n", "got-one")
	s.press("\x1a", "prompt> ") // Ctrl-Z
	s.press("fg\n", "register")
	s.press("two\n", "got-two")
	s.press("\x03", "prompt> ") // Ctrl-C
	s.press("echo status-$?\n", "status-130")

	// With its input elsewhere, the child gets the terminal when it asks, as for a password.
	s.press(`"$DJINN" register echo -- sh -c 'read word </dev/tty; echo "got-$word"' </dev/null`+"\nthree\n", "got-three")
	s.press("echo status-$?\n", "status-0")
}
