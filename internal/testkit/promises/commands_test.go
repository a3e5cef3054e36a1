//go:build promises

package promises

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// accessModes start a site's server and lamp. The release makes the key files.
var accessModes = map[string]func(s *site, release version){
	"open": func(s *site, _ version) {
		s.serve("")
		s.startDevice("lamp")
	},
	"keyed": func(s *site, release version) {
		proc.Run(s.t, s.command(release, "cmd/djinn", "key new -o site.key"))
		proc.Run(s.t, s.command(release, "cmd/djinn", "key new -o other.key"))
		s.env = append(s.env, "DJINN_KEY_FILE=site.key")
		s.serve("")
		s.startDevice("lamp")
		proc.Eventually(s.t, "another key to be denied", func() bool { // which shows at the timeout
			return s.start("find lamp --timeout 500ms --key-file other.key --locator "+s.addr).Wait() == denied
		})
	},
	"acl": func(s *site, release version) {
		proc.Run(s.t, s.command(release, "cmd/djinn", "ca new -o site.ca"))
		for _, who := range []string{"hub --server -o hub.key", "ops -o ops.key", "guest -o guest.key"} {
			proc.Run(s.t, s.command(release, "cmd/djinn", "ca issue --ca site.ca "+who))
		}
		s.writeFile("site.acl", "ops * *\nguest lookup lamp\n")
		s.env = append(s.env, "DJINN_KEY_FILE=ops.key")
		s.serve("--key-file hub.key --acl-file site.acl")
		s.startDevice("lamp", "DJINN_ACL_FILE=site.acl")
		s.run("find lamp --key-file guest.key", `"desk"`)
		s.wantStatus("call lamp Off --key-file guest.key", denied)
		s.wantStatus("space write jobs Job {} --key-file guest.key", denied)
	},
}

// Exit statuses.
const (
	noMatch  = 1
	badUsage = 2
	denied   = 4
)

func (s *site) wantStatus(line string, wanted int) {
	s.t.Helper()
	if status := s.start(line).Wait(); status != wanted {
		s.t.Fatalf("%s: status %d, want %d", line, status, wanted)
	}
}

func TestMixedVersions(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		for name, pair := range map[string][2]version{"old client": {proc.Build, release.Build}, "old server": {release.Build, proc.Build}} {
			for mode, start := range accessModes {
				t.Run(name+" "+mode, func(t *testing.T) {
					t.Parallel()
					s := newSite(t, pair[0], pair[1])
					start(s, release.Build)
					s.useServices()
				})
			}
		}
	})
}

// varying lists the fields whose values are prose, or differ from run to run.
var varying = []string{"detail", "description", "summary", "version", "go", "key", "token", "behind", "seq", "reply", "addr"}

// onBoth returns the answers that a session gets from the release, and from the tree.
func onBoth(t *testing.T, release proc.Release, session func(*site)) (old, current []answer) {
	var running sync.WaitGroup
	start := func(name string, v version, answers *[]answer) {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := newSite(t, v, v)
				accessModes["open"](s, release.Build)
				session(s)
				*answers = s.answers
			})
		})
	}
	start("release", release.Build, &old)
	start("tree", proc.Build, &current)
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return old, current
}

func TestCommandOutput(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		old, current := onBoth(t, release, func(s *site) {
			s.useServices()
			s.useTools()
			s.useCluster()
		})
		comparison{free: varying}.checkAnswers(t, old, current)

		// TestStoredData has the transactions, and the rest print no JSON.
		elsewhere := []string{"txn", "serve", "route", "help", "completion"}
		for command, help := range commands(t, release.Build, "") {
			ran := slices.ContainsFunc(old, func(a answer) bool { return strings.HasPrefix(a.question+" ", command+" ") })
			if !ran && !subcommandList.MatchString(help) && !slices.Contains(elsewhere, strings.Fields(command)[0]) {
				t.Errorf("this test does not run djinn %s", command)
			}
		}
	})
}

// useServices runs the commands that talk to a server.
func (s *site) useServices() {
	s.useLookup()
	s.useSpace()
	s.useLock()
	s.useMailbox()
	s.useEvents()
	s.useBus()
}

func (s *site) useLookup() {
	watch := s.start("watch printer")
	watch.Stdout.Await(`"synced"`)
	holder := s.start("register printer --name hp --advertise 127.0.0.1:631 Location.room=201 ppm:=30")
	s.record("register", holder.Stdout.Await(`"hp"`)[0])
	watch.Stdout.Await(`"added".*"hp"`)
	if _, err := os.Stat(s.path("client/identity")); err != nil {
		s.t.Errorf("register kept no secret in DJINN_STATE: %v", err)
	}
	s.run("find printer ppm>=20 Location.room=201", `"hp"`, `"ppm":30`)
	s.run("find printer --addr", `127.0.0.1:631`)
	s.wantStatus("find printer ppm>30", noMatch)
	s.run("browse", "printer")
	s.run("browse Location", "room")
	s.run("browse Location.room", "201")
	holder.Stop()
	watch.Stdout.Await(`"removed".*"cancelled"`)
	s.record("watch", watch.Stdout.String())

	scope := s.run("register scope --name bench --advertise 127.0.0.1:5025 --detach", `"bench"`)
	s.run("deregister " + field(s.t, scope, "id"))
	s.wantStatus("find scope", noMatch)
	s.run("registrars", s.addr)

	s.run("call lamp", `"On"`)
	s.run(`call lamp On {"level":80}`, `"level":80`)
	s.run("call lamp State --all", `"level":80`)
	s.wantStatus(`call lamp On {"level":800}`, badUsage)
}

// everyValue is the fields of a tuple with each kind of value.
const everyValue = `{"b":{"$bytes":"AAE="},"f":1.5,"i":9007199254740993,"l":[1,"x"],"m":{"k":true},"t":{"$time":"2020-01-02T03:04:05Z"}}`

func (s *site) useSpace() {
	watch := s.start("space watch jobs Job")
	watch.Stderr.Await(".")
	s.run("space write jobs Job " + everyValue)
	s.record("space watch", watch.Stdout.Await("9007199254740993")[0])
	s.run(`space write jobs Job {"n":2} --lease 1h`)
	s.run("space count jobs Job n>1", `"count":1`)
	s.run("space list", `"jobs"`)
	s.run("space read jobs Job", everyValue)
	s.run("space fetch jobs Job n=2", `"n":2`)
	s.run("space take jobs Job", everyValue)
	s.run("space work jobs Job --results Done --until-empty -- cat")
	s.run("space take jobs Done", `"n":2`)
	s.wantStatus("space take jobs", noMatch)
	s.run("space delete jobs")
}

func (s *site) useLock() {
	s.writeFile("hold.sh", "echo $DJINN_FENCE; exec sleep 60")
	holder := s.start("lock oven -- sh hold.sh")
	first := holder.Stdout.Await(`^\d+$`)[0]
	s.wantStatus("lock oven --wait 0 -- true", noMatch)
	holder.Stop()
	if second := strings.TrimSpace(s.run("lock oven -- printenv DJINN_FENCE")); second <= first {
		s.t.Errorf("the fencing token went from %s to %s", first, second)
	}
}

func (s *site) useMailbox() {
	s.run("mailbox create door --lease 1h --capacity 50")
	s.run(`mailbox send door Open {"who":"ann"}`)
	s.run("mailbox subscribe door copies space bell Ring")
	s.run(`space write bell Ring {"times":2}`)
	s.run("mailbox list", `"door"`, `"copies"`)
	s.run("mailbox read door --all", `"ann"`, `"times":2`)
	s.run("mailbox subscribe door lamps lookup lamp")
	s.run("mailbox read door --wait 20s", `"desk"`)
	s.run("mailbox unsubscribe door lamps")
	s.run("mailbox delete door")
}

func (s *site) useEvents() {
	s.startDevice("thermostat")
	s.run("call thermostat Readings --count 2", `"celsius":18`)
	s.run("mailbox create readings")
	s.run("mailbox subscribe readings wall events Readings thermostat")
	s.run("mailbox read readings --wait 20s", `"ServiceEvent"`, `"celsius":18`)
	s.run("mailbox delete readings")
}

func (s *site) useBus() {
	sub := s.start("sub sensor.*")
	proc.Eventually(s.t, "a message", func() bool {
		proc.Run(s.t, s.command(s.clients, "cmd/djinn", `pub sensor.hall {"c":21.5}`))
		return sub.Stdout.String() != ""
	})
	s.record("sub", sub.Stdout.Await(`"sensor.hall".*"c":21.5`)[0])
	request := s.start("request sensor.read {}")
	question := s.record("sub", sub.Stdout.Await(`"sensor.read"`)[0])
	s.run(fmt.Sprintf(`pub %s {"c":19}`, field(s.t, question, "reply")))
	s.record("request", request.Stdout.Await(`"c":19`)[0])
}

func (s *site) useTools() {
	s.writeFile("djinn.toml", "memory = true")
	for _, line := range []string{
		"version", "config check djinn.toml", "token new", "key new -o new.key", "ca new -o new.ca",
		"ca issue hub --server --ca new.ca -o hub.key", "backup store.djinn", "restore store.djinn --force",
	} {
		s.run(line+" --json", "{")
	}
	// Its other findings are about whatever else runs on this machine.
	findings := proc.Run(s.t, s.command(s.clients, "cmd/djinn", "doctor --timeout 3s"))
	s.record("doctor", strings.Join(regexp.MustCompile(`.*"level":"ok".*`).FindAllString(findings, -1), "\n"), s.group)
}

func (s *site) useCluster() {
	second := s.start("serve --join --state second --http off --listen 127.0.0.1:0")
	addr := second.Stderr.Await(`msg=serving addr=(\S+)`)[1]
	s.await("cluster status", `"follower"`)
	s.run("cluster status", `"leader"`)
	s.run("cluster remove "+addr, "{")
	s.await("find djinn.spare", addr)
	s.run("cluster add "+addr, "{")
	second.Kill()
	s.await("cluster status --timeout 500ms", `"available":false`)
	s.run("cluster recover --timeout 3s "+s.addr, "{")
}
