package cmdline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestEveryExampleExplainsItselfAndRefusesWhatItDoesNotKnow(t *testing.T) {
	top, _ := filepath.Glob("../../*/main.go")
	nested, _ := filepath.Glob("../../*/*/main.go")
	if len(top) == 0 || len(nested) == 0 {
		t.Fatal("found no examples")
	}
	for _, file := range append(top, nested...) {
		dir := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(file)), "../../")
		t.Run(dir, func(t *testing.T) {
			home := t.TempDir()
			start := func(args ...string) *proc.Process {
				cmd := proc.Command(proc.Build(t, "examples/"+dir), args...)
				cmd.Dir, cmd.Env = home, append(cmd.Env, "DJINN_STATE="+home)
				return proc.Start(t, cmd)
			}
			help := start("--iface", "lo", "--group", "g", "--name", "n", "--help")
			for _, flag := range []string{"-group", "-iface", "-name"} {
				if help.Wait() != 0 || !strings.Contains(help.Stdout.String(), "  "+flag+" ") {
					t.Errorf("--help gives status %d, and no %s", help.Wait(), flag)
				}
			}
			for arg, named := range map[string]string{"--ifcae=lo": "ifcae", "lo": `"lo"`, "--iface=": "empty", "--group": "group"} {
				if p := start(arg); p.Wait() != 2 || p.Stdout.String() != "" || !strings.Contains(p.Stderr.String(), named) {
					t.Errorf("%s gives status %d and %q", arg, p.Wait(), p.Stderr)
				}
			}
			if left, _ := os.ReadDir(home); len(left) > 0 {
				t.Errorf("it left %v behind", left)
			}
		})
	}
}
