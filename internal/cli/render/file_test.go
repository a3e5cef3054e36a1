//go:build unix

package render

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileIsReplacedWholeThroughItsLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.MkdirAll("real/enabled", 0o755), os.Symlink("real/enabled", "enabled"), os.Symlink("../web.conf", "enabled/web")); err != nil {
		t.Fatal(err)
	}
	replace := func(text string, want bool) os.FileInfo {
		t.Helper()
		changed, err := File("enabled/web").Replace(text)
		held, _ := os.ReadFile("real/web.conf")
		if err != nil || changed != want || string(held) != text {
			t.Fatalf("changed is %v, the file holds %q, and the error is %v", changed, held, err)
		}
		info, _ := os.Stat("real/web.conf")
		return info
	}
	replace("old", true)
	reader, err := os.Open("enabled/web")
	if err != nil || reader.Chmod(0o640) != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	written := replace("new", true)
	if seen, _ := io.ReadAll(reader); string(seen) != "old" || written.Mode() != 0o640 {
		t.Errorf("an earlier reader saw %q, and the mode is %v", seen, written.Mode())
	}
	if !os.SameFile(written, replace("new", false)) {
		t.Error("the same text was written again")
	}
	if names, _ := filepath.Glob("real/*"); len(names) != 2 {
		t.Errorf("the directory holds %q", names)
	}

	if err := os.Symlink("loop", "loop"); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[File]string{"real": "not a regular file", "loop": "too many", "missing/x": "cannot write missing/x"} {
		if _, err := path.Replace("x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAShellReadsAQuotedWordBack(t *testing.T) {
	const word = "'; echo $(echo a) `echo b` \"\\\n* #"
	if out, err := exec.Command("/bin/sh", "-c", "printf %s "+quoteShell(word)).Output(); string(out) != word || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}
