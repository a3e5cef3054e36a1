//go:build lab

package lab

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

const smallDiskVariable = "SMALL_DISK"

// OnSmallDisk runs test with a file system of the given size, such as "4m", at mount. So that
// the machine does not see the mount, t runs again in a process with a mount namespace of its own.
func OnSmallDisk(t *testing.T, size string, test func(t *testing.T, mount string)) {
	t.Helper()
	if mount := os.Getenv(smallDiskVariable); mount != "" {
		if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size="+size); err != nil {
			t.Fatal(err)
		}
		test(t, mount)
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := proc.Command(self, "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(cmd.Env, smallDiskVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	// That signal comes when the starting thread ends, as one does that has entered a namespace.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
}
