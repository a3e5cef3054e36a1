//go:build lab

package lab

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/djinn/djinn/internal/testkit/proc"
)

const busConfig = `<busconfig>
  <listen>unix:path=%s</listen>
  <policy context="default">
    <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>
`

const avahiConfig = `[wide-area]
enable-wide-area=no
[publish]
publish-workstation=no
`

// Avahi starts an avahi-daemon on the host, with a D-Bus of its own, and waits
// until it has claimed NAME.local. It logs to Stderr. The avahi-* commands that
// the host runs talk to it.
func (h *Host) Avahi() *proc.Process {
	h.lab.t.Helper()
	if _, err := os.Stat(h.busPath()); err != nil {
		config := h.writeFile("dbus.conf", fmt.Sprintf(busConfig, h.busPath()))
		h.Start("dbus-daemon", "--nofork", "--print-address", "--config-file", config).Stdout.Await("^unix:")
	}
	// The daemon's files under /run have fixed names, so it gets a private /run.
	daemon := h.Start("unshare", "--mount", "--propagation", "private", "sh", "-c", `mount -t tmpfs none /run && exec "$@"`, "sh",
		"avahi-daemon", "--no-drop-root", "--no-chroot", "--no-rlimits", "--file", h.writeFile("avahi.conf", avahiConfig))
	daemon.Stderr.Await("Server startup complete")
	return daemon
}

func (h *Host) writeFile(name, text string) (path string) {
	path = filepath.Join(h.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		h.lab.t.Fatal(err)
	}
	return path
}
