//go:build unix

package packaging

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/proc"
)

// runnablePages are followed as a reader would follow them, each in one shell on the loopback.
// The shell starts in a directory that holds only the clone, as "djinn", with the binary on its PATH.
//
// In a "console" block, "$ " starts a command and "> " continues it. The command must succeed. The lines
// up to the next command are all that it prints, on either output, and … stands for any text in a line.
// A block marked "LANGUAGE file=PATH" is saved at that path. Other blocks are passed over.
var runnablePages = []string{
	"README.md",
	"docs/tutorial.md",
	"docs/guides/go.md",
	"docs/guides/settings.md",
	"docs/guides/install.md",
	"docs/guides/shared-lab.md",
}

// compilePatience bounds one command, which may compile Djinn with an empty build cache.
const compilePatience = 5 * time.Minute

var fencedBlock = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// download is what the go command says only while its module cache lacks something.
var download = regexp.MustCompile(`(?m)^go: downloading .*\n`)

// A pageStep is a shell command, and the output that the page shows for it.
type pageStep struct{ command, output string }

// withoutPython drops the sections whose headings name Python. They need it, so a lab test follows them.
func withoutPython(text string) string {
	sections := slices.DeleteFunc(strings.Split(text, "\n## "), func(section string) bool {
		heading, _, _ := strings.Cut(section, "\n")
		return strings.Contains(heading, "Python")
	})
	return strings.Join(sections, "\n## ")
}

func pageSteps(t *testing.T, text string) (steps []pageStep) {
	t.Helper()
	for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
		info, body := block[1], block[2]
		if _, path, ok := strings.Cut(info, " file="); ok {
			save := fmt.Sprintf("mkdir -p %q && cat > %q <<'END_OF_FILE'\n%sEND_OF_FILE\n", filepath.Dir(path), path, body)
			steps = append(steps, pageStep{command: save})
		}
		if info != "console" {
			continue
		}
		if !strings.HasPrefix(body, "$ ") {
			t.Fatalf("this block does not start with a command:\n%s", body)
		}
		for line := range strings.Lines(body) {
			switch {
			case strings.HasPrefix(line, "$ "):
				steps = append(steps, pageStep{command: line[2:]})
			case strings.HasPrefix(line, "> "):
				steps[len(steps)-1].command += line[2:]
			default:
				steps[len(steps)-1].output += line
			}
		}
	}
	if len(steps) == 0 {
		t.Fatal("the page has no console block")
	}
	return steps
}

// A readersShell keeps its directory, variables and jobs from one step to the next.
// Its stdout has what the commands print, and its stderr their exit statuses.
type readersShell struct {
	*proc.Process
	input   *os.File
	checked int // bytes of stdout that earlier steps account for
}

func startReadersShell(t *testing.T) *readersShell {
	t.Helper()
	home, bin := t.TempDir(), t.TempDir()
	clone, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(clone, filepath.Join(home, "djinn")); err != nil {
		t.Fatal(err)
	}
	stdin, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), input.Close() })

	cmd := proc.Command("sh")
	cmd.Dir, cmd.Stdin = home, stdin
	cmd.Env = append(cmd.Env,
		// A page that installs the binary gets its own, since GOBIN comes first.
		"PATH="+bin+":"+filepath.Dir(proc.Build(t, "cmd/djinn"))+":"+os.Getenv("PATH"),
		"GOBIN="+bin, "GOWORK=", "GOSUMDB=off", "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=false",
		"DJINN_GROUP="+rand.Text(), "DJINN_STATE="+t.TempDir(), "DJINN_TIMEOUT=20s",
		"DJINN_LISTEN=127.0.0.1:0", "DJINN_HTTP=127.0.0.1:0",
	)
	return &readersShell{Process: proc.Start(t, cmd), input: input}
}

func (sh *readersShell) follow(t *testing.T, step pageStep) {
	t.Helper()
	before := len(sh.Stderr.String())
	if _, err := fmt.Fprintf(sh.input, "{ %s} </dev/null 2>&1; echo $? >&2\n", step.command); err != nil {
		t.Fatal(err)
	}
	status := func() string { return sh.Stderr.String()[before:] }
	if !within(compilePatience, func() bool { return strings.HasSuffix(status(), "\n") }) || status() != "0\n" {
		t.Fatalf("$ %sended with status %q", step.command, status())
	}

	// A job in the background prints after its command has returned.
	shown := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(step.output), "…", ".*") + "$")
	var printed string
	if !within(proc.Patience, func() bool {
		printed = sh.Stdout.String()[sh.checked:]
		return shown.MatchString(download.ReplaceAllString(printed, ""))
	}) {
		t.Fatalf("$ %sis shown to print\n%sbut prints\n%s", step.command, step.output, printed)
	}
	sh.checked += len(printed)
}

func within(patience time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func TestPagesRun(t *testing.T) {
	for _, page := range runnablePages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			sh := startReadersShell(t)
			for _, step := range pageSteps(t, withoutPython(readFile(t, page))) {
				sh.follow(t, step)
			}
		})
	}
}
