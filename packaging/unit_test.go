//go:build lab

package packaging

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// unitSetting returns the words of a setting in the unit.
func unitSetting(t *testing.T, name string) (words []string) {
	for line := range strings.Lines(readFile(t, "packaging/djinn.service")) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			words = append(words, strings.Fields(value)...)
		}
	}
	return words
}

// asService returns a script that stands in for systemd. It runs the unit's command as
// a user of its own, with the unit's variables and capabilities and those in the file settings.
func asService(t *testing.T, binary, stateRoot, settings string) string {
	capabilities := func(setting string) string {
		return strings.ToLower(strings.Join(append([]string{"-all"}, unitSetting(t, setting)...), ",+"))
	}
	ambient := strings.ReplaceAll(capabilities("AmbientCapabilities"), "cap_", "")
	bounding := strings.ReplaceAll(capabilities("CapabilityBoundingSet"), "cap_", "")
	args := strings.ReplaceAll(strings.Join(unitSetting(t, "ExecStart")[1:], " "), "%S", stateRoot)
	return fmt.Sprintf(`install -d -m 700 -o 61234 -g 61234 %s/djinn; ulimit -c 0
		exec env -i %s $(grep -v '^#' %s) /usr/bin/setpriv --reuid 61234 --regid 61234 --clear-groups --no-new-privs \
			--bounding-set %s --inh-caps %s --ambient-caps %[5]s %s %s`,
		stateRoot, strings.Join(unitSetting(t, "Environment"), " "), settings, bounding, ambient, binary, args)
}

func TestLabTheUnitServesDNSAndRestartsACrashButNotBadSettings(t *testing.T) {
	host := lab.New(t).Host("pi")
	pi := newSystem(t, host)
	pi.check("install " + proc.Build(t, "cmd/djinn") + " /run/djinn")
	start := func(setting string) *proc.Process {
		pi.check("echo " + setting + " >/run/settings")
		return pi.start(asService(t, "/run/djinn", "/run/state", "/run/settings"))
	}
	restarts := func(server *proc.Process) bool {
		return !slices.Contains(unitSetting(t, "RestartPreventExitStatus"), strconv.Itoa(server.Wait()))
	}
	if restart := unitSetting(t, "Restart"); !slices.Equal(restart, []string{"always"}) {
		t.Errorf("Restart is %q", restart)
	}

	server := start("DJINN_GROUP=lab")
	server.Stderr.Await("msg=serving")
	server.Signal(syscall.SIGSEGV) // Go ends as it does after a panic.
	if !restarts(server) {
		t.Error("a crashed server stays down")
	}
	for setting, want := range map[string]bool{
		"DJINN_DNS=nonsense":          false,
		"DJINN_KEY_FILE=/run/absent":  false,
		"DJINN_LISTEN=192.0.2.1:7160": true, // The address may be yet to come.
	} {
		if got := restarts(start(setting)); got != want {
			t.Errorf("with %s, a restart is %t", setting, got)
		}
	}

	start("DJINN_DNS=:53").Stderr.Await("msg=serving")
	if answer := host.Run("dig", "+short", "@"+host.Addr().String(), "djinn", "SOA"); answer == "" {
		t.Error("port 53 gives no answer")
	}
}
