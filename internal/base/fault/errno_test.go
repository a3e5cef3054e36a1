package fault

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestEachSystemsErrorNumbers(t *testing.T) {
	wrap := func(number syscall.Errno) error { return &os.PathError{Op: "write", Err: number} }
	for name, c := range map[string]struct{ got, want bool }{
		"ECONNREFUSED":               {IsRefused(wrap(syscall.ECONNREFUSED)), true},
		"WSAECONNREFUSED":            {IsRefused(wrap(10061)), true},
		"WSAETIMEDOUT":               {IsRefused(wrap(10060)), false},
		"ENOSPC":                     {isDiskFull(wrap(syscall.ENOSPC), "linux"), true},
		"ERROR_DISK_FULL":            {isDiskFull(wrap(112), "windows"), true},
		"ERROR_HANDLE_DISK_FULL":     {isDiskFull(wrap(39), "windows"), true},
		"ENOTEMPTY, which is 39 too": {isDiskFull(wrap(39), "linux"), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v", name, c.got)
		}
	}
}

func TestCodeForEverySystemMatchesNoUnixErrorNumber(t *testing.T) {
	errno := regexp.MustCompile(`\bsyscall\.E[A-Z]{3,}\b`)
	exempt := regexp.MustCompile(`_(test|linux|unix)\.go$|^internal/testkit/|^internal/base/(fault/errno|network/listen)\.go$`)
	module := os.DirFS("../../..")
	err := fs.WalkDir(module, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (path == "dist" || path == ".git") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || exempt.MatchString(path) {
			return err
		}
		source, err := fs.ReadFile(module, path)
		if name := errno.Find(source); name != nil {
			t.Errorf("%s uses %s, which never matches on Windows: ask package fault", path, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
