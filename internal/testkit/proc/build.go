package proc

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var builds sync.Map // package directory → func() (string, error)

// Build returns the path of the program in a directory of this module, such as
// "cmd/djinn". It is built once per test binary, and kept under dist/test, so
// that other packages' tests find it up to date.
func Build(t testing.TB, dir string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return build(dir) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("build %s: %v", dir, err)
	}
	return path
}

func build(dir string) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	out := filepath.Join(root, "dist", "test", dir)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return "", err
	}
	unlock, err := lock(out)
	if err != nil {
		return "", err
	}
	defer unlock()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", out, "./"+dir)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0") // as released, also under -race
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return filepath.Join(out, filepath.Base(dir)), dependOnSources(root)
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
