//go:build lab

package host_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/tuple"
)

func TestLabAThousandJobsSurviveGrowthAKillAndASplit(t *testing.T) {
	t.Parallel()
	const total = 1000
	c := newLabCluster(t)
	c.serve("a")
	var input strings.Builder
	for n := range total {
		fmt.Fprintf(&input, "{\"n\":%d}\n", n)
	}
	write := c.Host("operator").Command(c.binary, "--timeout", "20s", "space", "write", "farm", "Job")
	write.Stdin = strings.NewReader(input.String())
	proc.Run(t, write)

	// The child passes a job only while the limit is above it, so that every
	// fault strikes with work in hand and more to come, however fast the machine.
	limitFile := filepath.Join(t.TempDir(), "limit")
	child := `read -r job; n=${job#*:}; n=${n%\}}; until read -r limit <"$0" && [ "$n" -lt "$limit" ]; do sleep 0.05; done; echo "$job"`
	farm := c.node("operator").Space("farm")
	allow := func(limit, awaited int) {
		must(t, os.WriteFile(limitFile, fmt.Appendln(nil, limit), 0o600))
		proc.Eventually(t, fmt.Sprint(awaited, " results"), func() bool {
			n, _ := farm.Count(t.Context(), tuple.Type("Result"))
			return n >= awaited
		})
	}
	allow(0, 0)
	var workers []*proc.Process
	for _, host := range []string{"lucky", "lucky", "lucky", "unlucky"} {
		workers = append(workers, c.Host(host).Start(c.binary,
			"space", "work", "farm", "Job", "--results", "Result", "--lease", "3s", "--", "sh", "-c", child, limitFile))
	}

	allow(300, 50)
	c.serve("b", "--join")
	c.serve("c", "--join")
	leader := c.awaitHealth()
	allow(600, 350)
	c.servers[leader].Kill()
	allow(600, 590)
	c.serve(leader)
	leader = c.awaitHealth()
	allow(900, 650)
	c.Partition(c.Host(leader), c.Host("unlucky"))
	allow(900, 890)
	c.Heal()
	allow(total, total)
	c.awaitHealth()
	for _, worker := range workers {
		worker.Stop()
	}

	seen := map[int]int{}
	lines := strings.Split(strings.TrimSpace(c.djinn("space", "read", "farm", "--all", "--json")), "\n")
	for _, line := range lines {
		var result struct {
			Type   string
			Fields Job
		}
		if must(t, json.Unmarshal([]byte(line), &result)); result.Type == "Result" {
			seen[result.Fields.N]++
		}
	}
	if len(lines) != total || len(seen) != total {
		t.Errorf("%d tuples remain, with the results of %d jobs; want %d of each", len(lines), len(seen), total)
	}
}
