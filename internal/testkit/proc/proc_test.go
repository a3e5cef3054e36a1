//go:build unix

package proc_test

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestBuild(t *testing.T) {
	hello := proc.Start(t, proc.Command(proc.Build(t, "internal/testkit/proc/testdata/hello")))
	hello.Stderr.Await("^hello$")
}

func TestAwaitGoesThroughTheLinesInOrder(t *testing.T) {
	t.Setenv("DJINN_GROUP", "mine")
	p := proc.Start(t, proc.Command("sh", "-c", `trap "exit 3" INT; echo "is $DJINN_IFACE"; echo "is $DJINN_GROUP."; while :; do sleep 0.05; done`))
	if first, second := p.Stdout.Await("is (.*)"), p.Stdout.Await("is"); first[1] != "lo" || second[0] != "is ." {
		t.Errorf("found %q and %q", first, second)
	}
	if status := p.Stop(); status != 3 {
		t.Errorf("status %d, want 3", status)
	}
}

// The victim passes a pipe to a child and a grandchild. It closes when both are gone.
func TestNothingOutlivesAKilledTest(t *testing.T) {
	if os.Getenv("VICTIM") != "" {
		family := proc.Command("sh", "-c", "sleep 60 & echo started; wait")
		family.Stdout, family.ExtraFiles = os.Stdout, []*os.File{os.NewFile(3, "pipe")}
		proc.Start(t, family).Wait()
		return
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	cmd := proc.Command(os.Args[0], "-test.run", t.Name())
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, "VICTIM=1"), []*os.File{writer}
	victim := proc.Start(t, cmd)
	writer.Close()
	victim.Stdout.Await("started")
	victim.Kill()
	_ = reader.SetReadDeadline(time.Now().Add(proc.Patience))
	if _, err := io.ReadAll(reader); err != nil {
		t.Fatal("a descendant lives on:", err)
	}
}
