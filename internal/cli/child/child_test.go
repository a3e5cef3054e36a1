//go:build unix

package child

import (
	"bufio"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

// startScript returns a running script and its output, which ends once every process of it has.
func startScript(t *testing.T, script string) (*Process, *bufio.Reader) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	t.Cleanup(func() { _ = r.Close() })
	if err := r.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	p, err := Start(Command{Args: []string{"sh", "-c", script}, Env: []string{"WANTED=9"}, Stdout: w, Grace: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return p, bufio.NewReader(r)
}

func TestStatusIsAsAShellReportsIt(t *testing.T) {
	for script, want := range map[string]int{"true": 0, "exit $WANTED": 9, "kill -KILL $$": 137} {
		if p, _ := startScript(t, script); p.Wait().Status != want {
			t.Errorf("%s: status %d, want %d", script, p.Wait().Status, want)
		}
	}
	if _, err := Start(Command{Args: []string{"./absent"}}); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a missing program gives %v", err)
	}
}

func TestWhatExecvpRunsIsRun(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", ".:"+os.Getenv("PATH"))
	if err := os.WriteFile("no-interpreter-line", []byte("exit $1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	c := Command{Args: []string{"no-interpreter-line", "7"}}
	p, err := Start(c)
	if err = errors.Join(err, c.Check()); err != nil {
		t.Fatal(err)
	}
	if status := p.Wait().Status; status != 7 {
		t.Errorf("status %d", status)
	}
}

func TestStopLetsTheWholeGroupTidyUp(t *testing.T) {
	p, out := startScript(t, `(trap 'sleep 0.2; echo flushed; exit' TERM; echo ready; while :; do sleep 0.1; done) 2>/dev/null; :`)
	if _, err := out.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	p.Stop(5 * time.Second)
	if rest, _ := io.ReadAll(out); string(rest) != "flushed\n" {
		t.Errorf("it went on to print %q", rest)
	}
}

func TestStopEndsTheWholeGroup(t *testing.T) {
	for _, c := range []struct {
		name, script string
		grace        time.Duration
		status       int
	}{
		{"obeys, but leaves a child that does not", `trap 'exit 3' TERM; (trap '' TERM; echo ready; sleep 60) & wait`, time.Second, 3},
		{"ignores the request", `trap '' TERM; sleep 60 & echo ready; wait`, 20 * time.Millisecond, 137},
	} {
		p, out := startScript(t, c.script)
		if _, err := out.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		p.Stop(c.grace)
		if _, err := io.ReadAll(out); err != nil || p.Wait().Status != c.status {
			t.Errorf("%s: status %d, and its output ended with %v", c.name, p.Wait().Status, err)
		}
	}
}
