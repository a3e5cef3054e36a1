//go:build lab

package host_test

import (
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

var memberHosts = []string{"a", "b", "c"}

// A labCluster is real servers on the member hosts, and an operator on a fourth.
type labCluster struct {
	*lab.Lab
	t       *testing.T
	binary  string
	servers map[string]*proc.Process
	dropped []uuid.UUID // the retired members whose data was deleted
}

func newLabCluster(t *testing.T) *labCluster {
	c := &labCluster{Lab: lab.New(t), t: t, binary: proc.Build(t, "cmd/djinn"), servers: map[string]*proc.Process{}}
	for _, host := range memberHosts {
		c.Host(host)
	}
	c.Host("operator")
	return c
}

func (c *labCluster) serve(host string, flags ...string) {
	c.servers[host] = c.Host(host).Start(c.binary, append([]string{"serve"}, flags...)...)
}

func (c *labCluster) djinn(args ...string) string {
	c.t.Helper()
	return c.Host("operator").Run(c.binary, append([]string{"--timeout", "20s"}, args...)...)
}

// serveAndWait returns once the server is listening for signals.
func (c *labCluster) serveAndWait(host string) {
	c.t.Helper()
	c.serve(host)
	c.servers[host].Stderr.Await("serving HTTP")
}

// try reports whether a command succeeds.
func (c *labCluster) try(args ...string) bool {
	return c.Host("operator").Start(c.binary, args...).Wait() == 0
}

// status is empty if the store has no leader.
func (c *labCluster) status() (status admin.Status) {
	if p := c.Host("operator").Start(c.binary, "cluster", "status", "--json"); p.Wait() == 0 {
		must(c.t, json.Unmarshal([]byte(p.Stdout.String()), &status))
	}
	return status
}

// awaitHealth waits until three members vote and are in reach, and returns the leader's host.
func (c *labCluster) awaitHealth() (leader string) {
	c.t.Helper()
	proc.Eventually(c.t, "three healthy members", func() bool {
		status := c.status()
		for _, m := range status.Members {
			if !m.Reachable || m.Lagging() {
				return false
			}
			if m.Role == admin.Leader {
				leader = m.Host
			}
		}
		return status.Voters() == len(memberHosts)
	})
	return leader
}

func (c *labCluster) node(host string) *djinn.Node {
	h := c.Host(host)
	node, err := djinn.Join(h.Context(c.t.Context()), djinn.IgnoreEnvironment(), djinn.State(h.Dir()),
		djinn.Timeout(proc.Patience), djinn.Logger(slog.New(slog.DiscardHandler)))
	must(c.t, err)
	c.t.Cleanup(func() { node.Close() })
	return node
}
