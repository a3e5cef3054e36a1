//go:build lab

package packaging

import (
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// privateSystem keeps every change to /etc, /usr, /var and /run in the mount namespace that runs it.
// No systemd runs there: a stand-in for systemctl notes what it is asked to do.
const privateSystem = `set -e
mount -t tmpfs none /run
for dir in etc usr var; do
	mkdir -p /run/layers/$dir /run/layers/$dir.work
	mount -t overlay none -o lowerdir=/$dir,upperdir=/run/layers/$dir,workdir=/run/layers/$dir.work /$dir
done
mkdir -p /run/systemd/system
rm -f /usr/sbin/policy-rc.d /usr/bin/systemctl
printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' >/usr/bin/systemctl
chmod +x /usr/bin/systemctl
echo ready
exec sleep 600`

// A system is a lab host with files of its own.
type system struct {
	t     *testing.T
	host  *lab.Host
	mount string
}

func newSystem(t *testing.T, host *lab.Host) system {
	keeper := host.Start("unshare", "--mount", "--propagation", "private", "sh", "-c", privateSystem)
	keeper.Stdout.Await("ready")
	return system{t, host, "--mount=/proc/" + strconv.Itoa(keeper.PID()) + "/ns/mnt"}
}

func (s system) start(script string) *proc.Process {
	return s.host.Start("nsenter", s.mount, "bash", "-ec", script)
}

// check runs a script, whose output must hold each of wanted.
func (s system) check(script string, wanted ...string) {
	s.t.Helper()
	got := s.host.Run("nsenter", s.mount, "bash", "-ec", script)
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			s.t.Errorf("%s printed no %q, but\n%s", script, want, got)
		}
	}
}

// dpkg runs dpkg, and checks what the package asks of systemd meanwhile.
func (s system) dpkg(args, requests string) {
	s.t.Helper()
	s.check(`: >/run/systemctl.log; dpkg --no-triggers --path-include='*' `+args+`
		echo "asked:" $(grep -Eo 'daemon-reload|[a-z-]*start|stop|enable |preset' /run/systemctl.log) .`, "asked: "+requests+" .")
}

func TestLabThePackageInstallsUpgradesAndLeavesTheData(t *testing.T) {
	dir := t.TempDir()
	build := func(version string) string {
		run(t, "..", []string{"OUT=" + dir, "PYTHON="}, "scripts/release.sh", "v"+version, "linux/"+runtime.GOARCH)
		deb := "djinn_" + version + "_" + runtime.GOARCH + ".deb"
		if sums := run(t, dir, nil, "sha256sum", "--check", "SHA256SUMS"); !strings.Contains(sums, deb) {
			t.Errorf("the checksums cover only\n%s", sums)
		}
		return filepath.Join(dir, deb)
	}
	candidate, final := build("0.1.0-test"), build("0.1.0")
	l := lab.New(t)
	pi, client := newSystem(t, l.Host("pi")), l.Host("client")
	djinn := proc.Build(t, "cmd/djinn")
	// serving runs a command on another host while the installed unit's server runs.
	serving := func(args ...string) string {
		t.Helper()
		server := pi.start(asService(t, "/usr/bin/djinn", "/var/lib", "/etc/default/djinn"))
		defer server.Stop()
		return client.Run(djinn, append(args, "--group", "lab", "--timeout", "20s")...)
	}

	pi.dpkg("--install "+candidate, "daemon-reload")
	pi.check("/usr/bin/djinn version", "v0.1.0-test")
	pi.check("systemd-analyze verify /usr/lib/systemd/system/djinn.service; cat /usr/lib/systemd/system/djinn.service", "ExecStart=/usr/bin/djinn serve")
	pi.check(`zcat /usr/share/man/man1/djinn-space-work.1.gz | groff -man -Tascii -P-cbou`, "--until-empty", "jq -c '{sum: (.a + .b)}'")
	pi.check(`zcat /usr/share/man/man1/djinn*.1.gz | groff -k -man -Tutf8 -z -ww 2>&1 | wc -l | sed 's/^/warnings: /'`, "warnings: 0")
	pi.check(`. /usr/share/bash-completion/completions/djinn; complete -p djinn
		ls /usr/share/zsh/vendor-completions/_djinn /usr/share/fish/vendor_completions.d/djinn.fish`, "__start_djinn")
	pi.check(`echo DJINN_GROUP=lab >>/etc/default/djinn
		mkdir -p /etc/systemd/system/multi-user.target.wants
		ln -s /usr/lib/systemd/system/djinn.service /etc/systemd/system/multi-user.target.wants/`)
	serving("space", "write", "jobs", "Job", `{"frame":7}`)

	pi.dpkg("--refuse-downgrade --install "+final, "daemon-reload try-restart")
	pi.check("/usr/bin/djinn version", "v0.1.0 ")
	if got := serving("space", "count", "jobs"); got != "1\n" {
		t.Errorf("after the upgrade, the count is %q", got)
	}

	pi.dpkg("--remove djinn", "stop daemon-reload")
	pi.check("test ! -e /usr/bin/djinn; cat /etc/default/djinn", "\nDJINN_GROUP=lab")
	pi.check(`dpkg --no-triggers --purge djinn
		test ! -e /etc/default/djinn; test ! -L /etc/systemd/system/multi-user.target.wants/djinn.service`)

	pi.dpkg("--install "+final, "daemon-reload")
	pi.check("echo DJINN_GROUP=lab >>/etc/default/djinn")
	if got := serving("space", "count", "jobs"); got != "1\n" {
		t.Errorf("after a purge and a new install, the count is %q", got)
	}
}
