//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// The exit statuses, which scripts depend on.
const (
	statusDone        = 0
	statusNoMatch     = 1
	statusUsage       = 2
	statusUnreachable = 3
	statusDenied      = 4
	statusLost        = 5
	statusFailed      = 6
)

// A shell runs the real binary on the loopback, in a group and a directory of its own.
type shell struct {
	t          *testing.T
	dir, group string
	// env holds more variables, which beat the shell's own.
	env []string
}

// newShell also marks the test as parallel.
func newShell(t *testing.T) *shell {
	t.Parallel()
	return &shell{t: t, dir: t.TempDir(), group: "test-" + strings.ToLower(rand.Text()[:10])}
}

// with returns the same shell with more variables.
func (sh shell) with(env ...string) *shell {
	sh.env = append(append([]string{}, sh.env...), env...)
	return &sh
}

// command returns a run of djinn. Children find the binary in $DJINN.
func (sh *shell) command(args ...string) *exec.Cmd {
	binary := proc.Build(sh.t, "cmd/djinn")
	cmd := proc.Command(binary, args...)
	cmd.Dir = sh.dir
	cmd.Env = append(cmd.Env, "DJINN="+binary, "DJINN_GROUP="+sh.group, "DJINN_STATE="+sh.path("state"),
		"DJINN_LISTEN=127.0.0.1:0", "DJINN_HTTP=off", "DJINN_TIMEOUT=20s")
	cmd.Env = append(cmd.Env, sh.env...)
	return cmd
}

func (sh *shell) start(args ...string) *proc.Process {
	sh.t.Helper()
	return proc.Start(sh.t, sh.command(args...))
}

// serve starts a server, and waits until it is in reach.
func (sh *shell) serve(flags ...string) *proc.Process {
	sh.t.Helper()
	server := sh.start(append([]string{"serve"}, flags...)...)
	sh.run("registrars")
	return server
}

// run returns the output of a command that must succeed.
func (sh *shell) run(args ...string) string {
	sh.t.Helper()
	return proc.Run(sh.t, sh.command(args...))
}

// feed starts a command with input on its stdin.
func (sh *shell) feed(input string, args ...string) *proc.Process {
	sh.t.Helper()
	cmd := sh.command(args...)
	cmd.Stdin = strings.NewReader(input)
	return proc.Start(sh.t, cmd)
}

// prints checks the whole output of a command that must succeed against a regular expression.
func (sh *shell) prints(pattern string, args ...string) {
	sh.t.Helper()
	if got := sh.run(args...); !regexp.MustCompile(`^(?:` + pattern + `)\n?$`).MatchString(got) {
		sh.t.Errorf("djinn %q printed\n%swant\n%s", args, got, pattern)
	}
}

// fails checks that a command prints no result, and exits with status and a message that matches pattern.
func (sh *shell) fails(status int, pattern string, args ...string) {
	sh.t.Helper()
	p := sh.start(args...)
	sh.ended(p, status, pattern)
	if out := p.Stdout.String(); out != "" {
		sh.t.Errorf("djinn %q printed %q", args, out)
	}
}

// ended waits for p to exit with status and a message that matches pattern.
func (sh *shell) ended(p *proc.Process, status int, pattern string) {
	sh.t.Helper()
	if got := p.Wait(); got != status || !regexp.MustCompile("(?s)"+pattern).MatchString(p.Stderr.String()) {
		sh.t.Errorf("%s: status %d and\n%swant status %d and %s", p, got, p.Stderr, status, pattern)
	}
}

func (sh *shell) path(name string) string { return filepath.Join(sh.dir, name) }

func (sh *shell) write(name, text string) {
	sh.t.Helper()
	if err := os.WriteFile(sh.path(name), []byte(text), 0o600); err != nil {
		sh.t.Fatal(err)
	}
}

// node joins the shell's group from inside the test.
func (sh *shell) node() *djinn.Node {
	sh.t.Helper()
	node, err := djinn.Join(context.WithoutCancel(sh.t.Context()), djinn.IgnoreEnvironment(), djinn.Interfaces("lo"),
		djinn.Group(sh.group), djinn.State(sh.path("state")), djinn.Timeout(proc.Patience))
	if err != nil {
		sh.t.Fatal(err)
	}
	sh.t.Cleanup(func() { _ = node.Close() })
	return node
}

// decodeLines reads JSON Lines.
func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		values = append(values, value)
	}
	return values
}
