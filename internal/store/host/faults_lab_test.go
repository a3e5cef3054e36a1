//go:build lab

package host_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", len(faults), "how many faults TestLabFaults injects")
	faultSeed  = flag.Uint64("seed", 1, "the seed of TestLabFaults")
)

// A labFault is done to one member, and returns the function that ends it.
type labFault struct {
	name   string
	inject func(c *labCluster, victim string) (end func())
}

var faults = []labFault{
	{"SIGKILL", func(c *labCluster, victim string) func() {
		c.servers[victim].Kill()
		return func() { c.serve(victim) }
	}},
	{"SIGSTOP", func(c *labCluster, victim string) func() {
		c.servers[victim].Signal(syscall.SIGSTOP)
		return func() { c.servers[victim].Signal(syscall.SIGCONT) }
	}},
	{"partition", func(c *labCluster, victim string) func() {
		c.Partition(c.Host(victim), c.Host("unlucky"))
		return c.Heal
	}},
	{"one-way partition", func(c *labCluster, victim string) func() {
		for _, other := range memberHosts {
			if other != victim {
				c.Block(c.Host(other), c.Host(victim))
			}
		}
		return c.Heal
	}},
	{"20% loss", func(c *labCluster, victim string) func() {
		c.Host(victim).Drop("numgen random mod 5 == 0")
		return c.Heal
	}},
	{"rolling restart", func(c *labCluster, _ string) func() {
		for _, host := range memberHosts {
			if status := c.servers[host].Stop(); status != 0 {
				c.t.Errorf("the server on %s stopped with status %d", host, status)
			}
			c.serve(host)
			c.awaitHealth()
		}
		return func() {}
	}},
}

// TestLabFaults does each fault to the leader, in a seeded order. In later
// rounds a third of them strike another member.
func TestLabFaults(t *testing.T) {
	t.Parallel()
	c := newLabCluster(t)
	c.serve("a")
	c.serve("b", "--join")
	c.serve("c", "--join")
	leader := c.awaitHealth()

	w := startWorkload(t, *faultSeed, c.node("lucky"), c.node("unlucky"))
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	pauses := map[string][]time.Duration{}
	var order []int
	for i := range *faultCount {
		if i%len(faults) == 0 {
			order = random.Perm(len(faults))
		}
		fault, victim := faults[order[i%len(faults)]], leader
		if i >= len(faults) && random.IntN(3) == 0 {
			victim = memberHosts[(slices.Index(memberHosts, leader)+1)%len(memberHosts)]
		}
		began := w.now()
		end := fault.inject(c, victim)
		time.Sleep(time.Second)
		w.awaitProgress(t) // with the fault still there
		pause := w.longestPause(began)
		end()
		t.Logf("%v: %s of %s, with %s leading: %v", began.Round(time.Second), fault.name, victim, leader, pause.Round(time.Millisecond))
		if victim == leader {
			pauses[fault.name] = append(pauses[fault.name], pause)
		}
		leader = c.awaitHealth()
	}
	w.stop()
	w.check(t)
	for _, fault := range faults {
		if p := slices.Sorted(slices.Values(pauses[fault.name])); len(p) > 0 {
			t.Logf("%s of the leader, %d times: clients paused for %v at the median and %v at most",
				fault.name, len(p), p[len(p)/2].Round(time.Millisecond), p[len(p)-1].Round(time.Millisecond))
		}
	}
}
