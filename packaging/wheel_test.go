//go:build lab

package packaging

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

// ovenScript is promised to work as it is spelt here.
const ovenScript = `import djinn

class Oven:
    def heat(self, celsius: float) -> str:
        """Sets the temperature."""
        return f"heating to {celsius}"

with djinn.join() as node:                      # no address, no token, no daemon to install
    node.register("oven", name="left", attributes={"max": 300}, methods=Oven())
    lamp = node.service("lamp", "Location.room=201")
    lamp.On(level=80)                           # a Go device
    with node.lock("scope") as lock: ...        # lock.fence, lock.lost
    for job in node.space("render").work("Job"):
        with job: job.result("Image", frame=job["frame"])   # an exception fails the job
`

var errOvenHot = remote.NewError("oven.hot", "too hot")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context that turns a hang into a failure.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 4*proc.Patience)
	t.Cleanup(cancel)
	return ctx
}

func joinOn(t *testing.T, host *lab.Host, options ...djinn.Option) *djinn.Node {
	t.Helper()
	node, err := djinn.Join(host.Context(t.Context()), append(options, djinn.IgnoreEnvironment(), djinn.State(t.TempDir()), djinn.Timeout(proc.Patience))...)
	check(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

// pipInstall returns the bin directory of a new virtual environment, outside the clone, that has only the requirement.
func pipInstall(t *testing.T, args ...string) string {
	t.Helper()
	venv := t.TempDir()
	bin := filepath.Join(venv, "bin")
	run(t, venv, nil, "test-python", "-m", "venv", "--without-pip", venv)
	run(t, venv, nil, "test-python", append([]string{"-m", "pip", "--python", filepath.Join(bin, "python"), "install"}, args...)...)
	return bin
}

func TestLabInstallAWheel(t *testing.T) {
	t.Parallel()
	wheels, err := filepath.Glob(filepath.Join(released(t), "djinn-0.1.0+test-py3-none-manylinux*.musllinux*.whl"))
	if err != nil || len(wheels) != 1 {
		t.Fatalf("the release has the wheels %v (%v)", wheels, err)
	}
	if sums := run(t, released(t), nil, "cat", "SHA256SUMS"); !strings.Contains(sums, filepath.Base(wheels[0])) {
		t.Errorf("the checksums cover only\n%s", sums)
	}
	bin := pipInstall(t, "--no-index", wheels[0])
	if version := proc.Run(t, proc.Command(filepath.Join(bin, "djinn"), "version")); !strings.Contains(version, "v0.1.0-test") {
		t.Errorf("the version is %q", version)
	}
	runOvenScript(t, bin)
	t.Run("example", func(t *testing.T) {
		t.Parallel()
		runOvenExample(t, bin)
	})
}

func runOvenExample(t *testing.T, bin string) {
	group := djinntest.Start(t)
	cmd := proc.Command(filepath.Join(bin, "python"), "../examples/python/oven.py", "--name", "right", "--iface", "lo")
	cmd.Env = group.Environ()
	example, ctx, node := proc.Start(t, cmd), patient(t), group.Join(djinn.Timeout(proc.Patience))
	targets, err := node.Bus().Subscribe(ctx, "oven.*.target")
	check(t, err)
	type Target struct{ Celsius float64 }
	oven := node.Service(lookup.Type("oven").Where("name=right"))
	if _, err := remote.Call[string](ctx, oven, "heat", Target{900}); !errors.Is(err, errOvenHot) {
		t.Errorf("too hot: %v", err)
	}
	_, err = remote.Call[string](ctx, oven, "heat", Target{180})
	check(t, err)
	message, err := targets.Next(ctx)
	check(t, err)
	var heard Target
	if err := message.Decode(&heard); err != nil || heard.Celsius != 180 {
		t.Errorf("heard %v, %v", heard, err)
	}
	if status := example.Stop(); status != 0 {
		t.Errorf("Ctrl-C gave the status %d", status)
	}
}

func TestLabPipInstallFromGit(t *testing.T) {
	t.Parallel()
	runOvenScript(t, pipInstall(t, "git+file://"+lastCommit(t)))
}

// TestLabTheTutorialRunsWithPython is also the test of installing from a path.
func TestLabTheTutorialRunsWithPython(t *testing.T) {
	t.Parallel()
	sh := startReadersShell(t)
	for _, step := range pageSteps(t, readFile(t, "docs/tutorial.md")) {
		sh.follow(t, step)
	}
}

func TestLabPipSaysThatGoIsMissing(t *testing.T) {
	t.Parallel()
	pip := proc.Command("test-python", "-m", "pip", "wheel", "--no-build-isolation", "--wheel-dir", t.TempDir(), "..")
	pip.Env = append(pip.Env, "PATH="+t.TempDir())
	if failed := proc.Start(t, pip); failed.Wait() == 0 || !strings.Contains(failed.Stderr.String(), "from source needs Go 1.") {
		t.Errorf("pip said\n%s", failed.Stderr)
	}
}

func runOvenScript(t *testing.T, bin string) {
	for name, scenario := range map[string]ovenScenario{"open": {}, "keyed": {keyed: true}, "failover": {failover: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario.run(t, bin)
		})
	}
}

// An ovenScenario has the script, the Go lamp and the test on hosts of their own. The servers are the installed binary.
type ovenScenario struct{ keyed, failover bool }

func (s ovenScenario) run(t *testing.T, bin string) {
	binary, lampBinary, l := filepath.Join(bin, "djinn"), proc.Build(t, "examples/office/lamp"), lab.New(t)
	desk, bench, office := l.Host("desk"), l.Host("bench"), l.Host("office")
	key := ""
	if s.keyed {
		key = filepath.Join(t.TempDir(), "site.key")
		office.Run(binary, "key", "new", "-o", key)
	}
	start := func(host *lab.Host, name string, args ...string) *proc.Process {
		cmd := host.Command(name, args...)
		cmd.Dir, cmd.Env = host.Dir(), append(cmd.Env, "DJINN_KEY_FILE="+key, "DJINN_TIMEOUT=20s")
		return proc.Start(t, cmd)
	}
	servers := map[string]*proc.Process{"a": start(l.Host("a"), binary, "serve")}
	start(desk, lampBinary)
	node := joinOn(t, office, djinn.KeyFile(key))
	ctx := patient(t)

	// The script has to wait for this lock.
	lock, err := node.Lock(ctx, "scope")
	check(t, err)
	var status admin.Status
	awaitStore := func(what string, holds func() bool) {
		t.Helper()
		proc.Eventually(t, what, func() bool {
			asked := start(office, binary, "cluster", "status", "--json")
			return asked.Wait() == 0 && json.Unmarshal([]byte(asked.Stdout.String()), &status) == nil && holds()
		})
	}
	if s.failover {
		for _, name := range []string{"b", "c"} {
			servers[name] = start(l.Host(name), binary, "serve", "--join")
		}
		awaitStore("three members vote", func() bool { return status.Voters() == 3 })
	}

	check(t, os.WriteFile(filepath.Join(bench.Dir(), "oven.py"), []byte(ovenScript), 0o600))
	script := start(bench, filepath.Join(bin, "python"), "oven.py")
	lamp := node.Service(lookup.Type("lamp"))
	proc.Eventually(t, "the lamp is at 80", func() bool {
		state, err := remote.Call[struct{ Level int }](ctx, lamp, "State", struct{}{})
		return err == nil && state.Level == 80
	})
	check(t, lock.Unlock(ctx))

	type Job struct{ Frame int }
	type Image struct{ Frame int }
	render, oven := node.Space("render"), node.Service(lookup.Type("oven").Where("name=left", "max=300"))
	serves := func(frame int) {
		t.Helper()
		check(t, space.Of[Job](render).Write(ctx, Job{frame}))
		if image, err := space.Of[Image](render).Take(ctx, tuple.Template{}); err != nil || image.Frame != frame {
			t.Fatalf("for frame %d came %v, %v", frame, image, err)
		}
		if answer, err := remote.Call[string](ctx, oven, "heat", struct{ Celsius float64 }{180.5}); err != nil || answer != "heating to 180.5" {
			t.Fatalf("heat answered %q, %v", answer, err)
		}
	}
	serves(1)
	if s.failover {
		awaitStore("the store has a leader", func() bool { return status.Available })
		leader := slices.IndexFunc(status.Members, func(m admin.Member) bool { return m.Role == admin.Leader })
		servers[status.Members[leader].Host].Kill()
	}
	serves(2)
	if s.keyed {
		if stranger := office.Start(binary, "find", "oven", "--timeout", "1s"); stranger.Wait() == 0 {
			t.Errorf("without the key, a program found\n%s", stranger.Stdout)
		}
	}

	// The script gave the lock back, and is still at work.
	next, err := node.Lock(ctx, "scope")
	check(t, err)
	check(t, next.Unlock(ctx))
	select {
	case <-script.Done():
		t.Errorf("the script has ended:\n%s", script.Stderr)
	default:
	}
}
