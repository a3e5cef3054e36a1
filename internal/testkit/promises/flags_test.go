//go:build promises

package promises

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

var (
	subcommandList = regexp.MustCompile(`(?m)^\S.*Commands:\n((?:  .*\n)+)`)
	flagLine       = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)( \S)?.*`)
	flagDefault    = regexp.MustCompile(`\(default "?([^\s")]+)"?\)$`)
)

// followsBudget matches the flags whose defaults depend on the machine's memory.
var followsBudget = regexp.MustCompile(`^(max-|bus-keep-bytes$)`)

type flag struct {
	shorthand  string
	takesValue bool
	byDefault  string // if the help gives it as one word
}

func help(t *testing.T, v version, command string) string {
	// Not proc.Run, which would log every page of help if the test fails.
	text, _ := proc.Command(v(t, "cmd/djinn"), strings.Fields(command+" --help")...).CombinedOutput()
	return string(text) // For a command that is gone, this is the error.
}

// commands returns the help of a command and of all beneath it, by names such as "space take".
func commands(t *testing.T, v version, command string) map[string]string {
	text := help(t, v, command)
	all := map[string]string{command: text}
	for _, list := range subcommandList.FindAllStringSubmatch(text, -1) {
		for line := range strings.Lines(list[1]) {
			for name, text := range commands(t, v, strings.TrimSpace(command+" "+strings.Fields(line)[0])) {
				all[name] = text
			}
		}
	}
	return all
}

func flagsIn(help string) map[string]flag {
	flags := map[string]flag{}
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		f := flag{shorthand: match[1], takesValue: match[3] != ""}
		if value := flagDefault.FindStringSubmatch(match[0]); value != nil {
			f.byDefault = inBytes(value[1])
		}
		flags[match[2]] = f
	}
	return flags
}

// inBytes spells a size such as 32MiB as a release does, and leaves other values alone.
func inBytes(value string) string {
	if digits, ok := strings.CutSuffix(value, "MiB"); ok {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return strconv.FormatInt(n<<20, 10)
		}
	}
	return value
}

func TestCommandsAndFlags(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		old := commands(t, release.Build, "")
		if take := flagsIn(old["space take"]); !take["wait"].takesValue || take["timeout"].byDefault != "2s" {
			t.Fatal("cannot read the release's help")
		}
		for command, oldHelp := range old {
			text := help(t, proc.Build, command)
			if !regexp.MustCompile(`Usage:\s+` + strings.TrimSpace("djinn "+command) + `\s`).MatchString(text) {
				t.Errorf("djinn %s is gone", command)
				continue
			}
			flags := flagsIn(text)
			for name, was := range flagsIn(oldHelp) {
				switch is, ok := flags[name]; {
				case !ok:
					t.Errorf("djinn %s --%s is gone", command, name)
				case is.takesValue != was.takesValue, was.shorthand != "" && is.shorthand != was.shorthand,
					was.byDefault != "" && is.byDefault != was.byDefault && !followsBudget.MatchString(name):
					t.Errorf("djinn %s --%s was %+v, and is %+v", command, name, was, is)
				}
			}
		}
	})
}

// Each flag of serve, the global ones included, is also a config key and a variable.
func TestSettings(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		s := newSite(t, release.Build, nil)
		s.serve("--memory")
		s.env = nil
		accepts := func(v version, line string, env ...string) bool {
			cmd := s.command(v, "cmd/djinn", line)
			cmd.Env = append(cmd.Env, env...)
			return proc.Start(t, cmd).Wait() != badUsage
		}
		proc.Run(t, s.command(release.Build, "cmd/djinn", "ca new -o site.ca"))
		proc.Run(t, s.command(release.Build, "cmd/djinn", "ca issue ops --ca site.ca -o ops.key"))
		s.writeFile("site.acl", "ops * *")
		// A command refuses a file with an unknown key, even if the key would be serve's.
		readFile := "registrars --config djinn.toml --timeout 1ms --key-file ops.key --group " + s.group
		if s.writeFile("djinn.toml", "no-such-key = true"); accepts(proc.Build, readFile) || !accepts(proc.Build, "config check") {
			t.Fatal("these commands do not tell good settings from bad")
		}
		for name := range flagsIn(help(t, release.Build, "serve")) {
			if name == "help" {
				continue
			}
			if name != "config" {
				if !slices.ContainsFunc([]string{`true`, `"` + s.addr + `"`, `"site.acl"`}, func(value string) bool {
					s.writeFile("djinn.toml", name+" = "+value)
					return accepts(release.Build, readFile)
				}) {
					t.Errorf("found no value that the release takes for the config key %s", name)
				} else if !accepts(proc.Build, readFile) {
					t.Errorf("the config key %s is gone", name)
				}
			}
			// A variable shows that it is read by refusing a bad value.
			variable := "DJINN_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			const bad = "=[\x01 /"
			if accepts(release.Build, "config check", variable+bad) {
				t.Logf("the release takes any text in %s", variable)
			} else if accepts(proc.Build, "config check", variable+bad) {
				t.Errorf("the variable %s is no longer read", variable)
			}
		}
	})
}
