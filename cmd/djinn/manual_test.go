//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// manualBlocks returns the fenced blocks of one language on a page of the manual.
func manualBlocks(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

func TestTheManualsFilesAreValid(t *testing.T) {
	sh := newShell(t)
	files := manualBlocks(t, "reference/files.md", "toml")
	sh.write("djinn.toml", files[0])
	sh.write("services.toml", files[1])
	sh.prints("djinn.toml: ok", "config", "check", "djinn.toml")
	sh.prints("services.toml: ok, 2 services", "config", "check", "services.toml")
}

func TestTheManualsFirstExampleRuns(t *testing.T) {
	sh := newShell(t)
	var last *proc.Process
	for line := range strings.Lines(manualBlocks(t, "reference/cli.md", "sh")[0]) {
		script := proc.Command("sh", "-c", strings.Replace(line, "djinn", `exec "$DJINN"`, 1))
		script.Env = sh.command().Env
		last = proc.Start(t, script)
		if strings.HasPrefix(line, "djinn register") {
			last.Stdout.Await("^printer")
		}
	}
	if status, out := last.Wait(), last.Stdout.String(); status != statusDone || out != "127.0.0.1:631\n" {
		t.Errorf("it ended with status %d and printed %q", status, out)
	}
}

func TestTheManualsFirstSpaceExampleRuns(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	script := proc.Command("sh", "-ec", `djinn() { "$DJINN" "$@"; }; `+manualBlocks(t, "guides/space-commands.md", "sh")[0])
	script.Env = sh.command().Env
	if got := proc.Run(t, script); got != "100\n" {
		t.Errorf("it printed %q", got)
	}
}
