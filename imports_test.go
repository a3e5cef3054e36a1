package djinn_test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/djinn/djinn"

// layers lists packages from the top. A name also stands for the packages beneath it, unless they are listed.
var layers = []string{
	"cmd examples internal/cli",
	"djinntest",
	"server",
	"lookup/registrar internal/store internal/bus internal/gateway internal/discovery/doctor",
	".",
	"events/bus events/mailbox channel resolver internal/bus/client",
	"space txn internal/store/client internal/store/admin internal/store/wire internal/store/memberitem internal/bus/wire",
	"lookup internal/lookup",
	"events",
	"leasing discovery",
	"remote internal/discovery",
	"tuple internal/base/index internal/bus/subject",
	"internal/base",
}

func layerOf(importPath string) (layer int, listed bool) {
	name, longest := strings.TrimPrefix(strings.TrimPrefix(importPath, module), "/"), 0
	for i, row := range layers {
		for _, prefix := range strings.Fields(row) {
			if (name == "" && prefix == "." || strings.HasPrefix(name+"/", prefix+"/")) && len(prefix) > longest {
				layer, longest = i, len(prefix)
			}
		}
	}
	return layer, longest > 0 && strings.HasPrefix(importPath, module)
}

// dependencies maps each of the module's packages to all that it links.
func dependencies(t *testing.T) map[string][]string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		all[fields[0]] = fields[1:]
	}
	return all
}

func TestImports(t *testing.T) {
	all := dependencies(t)
	if len(all[module]) == 0 {
		t.Fatal("go list did not report the root package")
	}
	for name, linked := range all {
		own, listed := layerOf(name)
		for _, dependency := range linked {
			if other, ok := layerOf(dependency); listed && ok && other < own {
				t.Errorf("%s links %s, which is above it", name, dependency)
			}
		}
	}
	for _, dependency := range all[module] {
		for _, heavy := range []string{"raft", "bolt", "prometheus", "nats", "cobra"} {
			if strings.Contains(dependency, heavy) {
				t.Errorf("a device that imports only the root package links %s", dependency)
			}
		}
	}
}
