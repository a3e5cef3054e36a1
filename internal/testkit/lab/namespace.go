//go:build lab

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A namespace is a network and a host name, kept alive by open files.
type namespace struct {
	t        testing.TB
	net, uts *os.File
}

func newNamespace(t testing.TB, hostname string) *namespace {
	t.Helper()
	n := &namespace{t: t}
	err := onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS); err != nil {
			return err
		}
		var netErr, utsErr error
		n.net, netErr = os.Open("/proc/thread-self/ns/net")
		n.uts, utsErr = os.Open("/proc/thread-self/ns/uts")
		return errors.Join(netErr, utsErr, unix.Sethostname([]byte(hostname)))
	})
	if err != nil {
		t.Fatalf("make a network namespace, which takes root: %v", err)
	}
	t.Cleanup(func() {
		n.net.Close()
		n.uts.Close()
	})
	return n
}

// The main thread must stay out of namespaces: it cannot end, and /proc/self shows it.
func init() { runtime.LockOSThread() }

// onOwnThread calls do on a thread that ends afterwards, so do may alter it.
func onOwnThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- do()
	}()
	return <-result
}

func (n *namespace) enter(do func() error) error {
	return onOwnThread(func() error {
		if err := errors.Join(unix.Setns(int(n.net.Fd()), unix.CLONE_NEWNET), unix.Setns(int(n.uts.Fd()), unix.CLONE_NEWUTS)); err != nil {
			return fmt.Errorf("enter namespace: %w", err)
		}
		return do()
	})
}

// configure feeds a script to a tool that runs in the namespace.
func (n *namespace) configure(script string, tool string, args ...string) {
	n.t.Helper()
	cmd := exec.Command(tool, args...)
	cmd.Stdin = strings.NewReader(script + "\n")
	var output []byte
	if err := n.enter(func() (err error) { output, err = cmd.CombinedOutput(); return err }); err != nil {
		n.t.Fatalf("%s: %v\n%s\n%s", tool, err, script, output)
	}
}

func (n *namespace) ip(format string, args ...any) {
	n.t.Helper()
	n.configure(fmt.Sprintf(format, args...), "ip", "-batch", "-")
}

// pathOf names an open file to other processes.
func pathOf(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }

// sysctl sets a value under /proc/sys/net, which is the namespace's own.
func (n *namespace) sysctl(name, value string) {
	n.t.Helper()
	if !strings.HasPrefix(name, "net/") {
		n.t.Fatalf("%s is not a setting of a network namespace", name)
	}
	if err := n.enter(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) }); err != nil {
		n.t.Fatal(err)
	}
}
