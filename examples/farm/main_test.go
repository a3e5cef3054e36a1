package main

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func checkPicture(t *testing.T, file string) {
	t.Helper()
	encoded, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := png.Decode(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	pixels := decoded.(*image.Paletted).Pix
	for top := 0; top < height; top += stripHeight {
		if !bytes.HasPrefix(pixels[top*width:], render(top)) {
			t.Errorf("the strip at row %d is wrong", top)
		}
	}
	if pixels[0] == 0 || pixels[height/2*width+width/2] != 0 {
		t.Error("the corner must lie outside the set, and the centre inside")
	}
}

func TestOneCommandDrawsThePicture(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "set.png")
	proc.Run(t, proc.Command(proc.Build(t, "examples/farm"), "-o", file))
	checkPicture(t, file)
}

func TestSeparateWorkersFinishAnAbandonedJob(t *testing.T) {
	t.Parallel()
	binary, dir := proc.Build(t, "examples/farm"), t.TempDir()
	group := djinntest.Start(t)
	start := func(args ...string) *proc.Process {
		cmd := proc.Command(binary, args...)
		cmd.Env = group.Environ()
		return proc.Start(t, cmd)
	}
	file := filepath.Join(dir, "set.png")
	leader := start("-master", "-o", file)
	leader.Stdout.Await("60 jobs")
	claim, err := space.Of[Job](group.Join().Space("farm")).Claim(t.Context(), tuple.Template{}, space.Lease(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	claim.Detach() // as if its worker had died
	worker := start("-worker")
	if leader.Wait() != 0 || worker.Stop() != 0 {
		t.Error("the master or the worker failed")
	}
	checkPicture(t, file)
}
