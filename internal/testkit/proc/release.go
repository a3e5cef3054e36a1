package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A Release is a released commit. Tests that use one need the git history, so
// they have the build tag lab or promises.
type Release string

// Releases lists every release, oldest first. The tree keeps the promises of each.
var Releases = []Release{"49bf6d968531ba253768b7df17a06e0366417f71"}

// BuildReleased is [Build] for the program as it was in the latest release.
func BuildReleased(t testing.TB, dir string) string {
	t.Helper()
	return Releases[len(Releases)-1].Build(t, dir)
}

// String returns the commit's short name.
func (r Release) String() string { return string(r[:7]) }

// Build is [Build] for the program as it was in this release.
func (r Release) Build(t testing.TB, dir string) string {
	t.Helper()
	source := r.Source(t)
	return once(t, fmt.Sprintf("build %s of %s", dir, r), func() (string, error) { return build(source, dir) })
}

// Source returns a directory in the user's cache that holds the release's tree.
func (r Release) Source(t testing.TB) string {
	t.Helper()
	return once(t, "unpack release "+r.String(), r.unpack)
}

func (r Release) unpack() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := runIn(root, "git", "cat-file", "-e", string(r)+"^{commit}"); err != nil {
		return "", fmt.Errorf("it is not in the git history (a shallow clone needs git fetch --unshallow): %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "djinn-ci", "releases")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	unlock, err := lock(cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	source := filepath.Join(cache, string(r))
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	// The tree gets its name only once it is whole.
	scratch, err := os.MkdirTemp(cache, "unpacking")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := runIn(root, "git", "archive", "--prefix=tree/", "-o", filepath.Join(scratch, "tree.tar"), string(r)); err != nil {
		return "", err
	}
	if err := runIn(scratch, "tar", "-xf", "tree.tar"); err != nil {
		return "", err
	}
	return source, os.Rename(filepath.Join(scratch, "tree"), source)
}
