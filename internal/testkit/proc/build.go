package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var jobs sync.Map // description → func() (string, error)

// Build returns the path of the program in a directory of this module, such as
// "cmd/djinn". It is built once per test binary, and kept under dist/test, so
// that other packages' tests find it up to date.
func Build(t testing.TB, dir string) string {
	t.Helper()
	return once(t, "build "+dir, func() (string, error) {
		root, err := moduleRoot()
		if err != nil {
			return "", err
		}
		path, err := build(root, dir)
		return path, errors.Join(err, dependOnSources(root))
	})
}

// once returns the path that produce gave when this test binary first did job.
func once(t testing.TB, job string, produce func() (string, error)) string {
	t.Helper()
	needUnix(t)
	result, _ := jobs.LoadOrStore(job, sync.OnceValues(produce))
	path, err := result.(func() (string, error))()
	if err != nil {
		t.Fatalf("%s: %v", job, err)
	}
	return path
}

func moduleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
}

func build(root, dir string) (string, error) {
	out := filepath.Join(root, "dist", "test", dir)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return "", err
	}
	unlock, err := lock(out)
	if err != nil {
		return "", err
	}
	defer unlock()
	return filepath.Join(out, filepath.Base(dir)), runIn(root, "go", "build", "-buildvcs=false", "-o", out, "./"+dir)
}

func runIn(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0") // as released, also under -race
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// dependOnSources keeps `go test` from reusing a result after the program has
// changed. Its cache watches the directories that a test reads.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (entry.Name() == "dist" || entry.Name()[0] == '.') {
			return filepath.SkipDir
		}
		return err
	})
}
