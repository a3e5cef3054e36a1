//go:build lab

package packaging

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

const module = "github.com/djinn/djinn"

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// mainJob registers a printer on one host and finds it from another, and returns a host of that LAN.
func mainJob(t *testing.T, djinn string) *lab.Host {
	t.Helper()
	l := lab.New(t)
	server, printer, client := l.Host("server"), l.Host("printer"), l.Host("client")
	server.Start(djinn, "serve")
	printer.Start(djinn, "register", "printer", "--port", "631", "Location.room=201", "ppm=30")
	got := client.Run(djinn, "find", "printer", "ppm>=20", "--addr", "--wait", "20s")
	if want := printer.Addr().String() + ":631"; strings.TrimSpace(got) != want {
		t.Fatalf("found %q, want %s", got, want)
	}
	return client
}

// released returns the directory of a release for this machine, which is built once.
func released(t *testing.T) string {
	t.Helper()
	dir, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

var buildRelease = sync.OnceValues(func() (string, error) {
	dir, err := filepath.Abs("../dist/test/release")
	if err != nil {
		return "", err
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	cmd := exec.Command("../scripts/release.sh", "v0.1.0-test", "linux/"+runtime.GOARCH)
	cmd.Env = append(os.Environ(), "OUT="+dir, "PYTHON=test-python")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return dir, nil
})

// lastCommit returns a repository whose main branch is the last commit, and not the working tree.
func lastCommit(t *testing.T) string {
	t.Helper()
	origin := filepath.Join(t.TempDir(), "origin.git")
	run(t, "..", nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", origin)
	run(t, "..", nil, "git", "push", "--quiet", "--no-verify", origin, "HEAD:refs/heads/main")
	return origin
}

func TestLabInstallFromAnArchive(t *testing.T) {
	dir, name := t.TempDir(), "djinn-v0.1.0-test-linux-"+runtime.GOARCH
	run(t, released(t), nil, "sha256sum", "--check", "SHA256SUMS")
	run(t, dir, nil, "tar", "-xzf", filepath.Join(released(t), name+".tar.gz"), "--strip-components=1")

	djinn := filepath.Join(dir, "djinn")
	binary, err := elf.Open(djinn)
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	if version := proc.Run(t, proc.Command(djinn, "version")); !strings.Contains(version, "v0.1.0-test") {
		t.Errorf("the version is %q", version)
	}
	for _, file := range []string{"LICENSE", "djinn.service", "docs/reference/cli.md"} {
		if _, err := os.Stat(filepath.Join(dir, file)); err != nil {
			t.Error(err)
		}
	}
	mainJob(t, djinn)
}

// TestLabInstallFromGit tells Git to fetch the module's URL from a local copy.
func TestLabInstallFromGit(t *testing.T) {
	dir, origin := t.TempDir(), lastCommit(t)
	setting := func(name string) string { return run(t, "..", nil, "go", "env", name) }
	env := []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + module, "GOBIN=" + dir, "CGO_ENABLED=0",
		"GOFLAGS=" + setting("GOFLAGS") + " -modcacherw -trimpath",
		// A cache of its own keeps this commit out of the user's, which supplies the dependencies.
		"GOMODCACHE=" + filepath.Join(dir, "modules"), "GOPROXY=file://" + setting("GOMODCACHE") + "/cache/download," + setting("GOPROXY"), "GOSUMDB=off",
	}
	run(t, dir, env, "go", "install", module+"/cmd/djinn@latest")
	host := mainJob(t, filepath.Join(dir, "djinn"))

	program, project := regexp.MustCompile("(?s)```go[^\n]*\n(package main.*?)```").FindStringSubmatch(readFile(t, "docs/tutorial.md")), t.TempDir()
	if program == nil {
		t.Fatal("the tutorial has no program")
	}
	if err := os.WriteFile(filepath.Join(project, "main.go"), []byte(program[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, project, env, "go", "mod", "init", "example.com/lamp")
	run(t, project, env, "go", "get", module)
	run(t, project, env, "go", "build", ".")
	host.Start(filepath.Join(project, "lamp"), "desk")
	host.Run(filepath.Join(dir, "djinn"), "find", "lamp", "--wait", "20s")
	if got := host.Run(filepath.Join(dir, "djinn"), "call", "lamp", "Dim", `{"percent":80}`); !strings.Contains(got, "80%") {
		t.Errorf("the tutorial's lamp answered %q", got)
	}
}
