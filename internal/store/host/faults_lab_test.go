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
	faultCount = flag.Int("faults", len(faults)+len(epochFaults), "how many faults TestLabFaults injects")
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
		return func() { c.serveAndWait(victim) }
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
			c.serveAndWait(host)
			c.awaitHealth()
		}
		return func() {}
	}},
}

// TestLabFaults does each fault once in a round, in a seeded order, and then checks
// the round's history. The first round strikes the leader, and later ones another
// member a third of the time.
func TestLabFaults(t *testing.T) {
	t.Parallel()
	c := newLabCluster(t)
	c.Host(standIn)
	c.serve("a")
	c.serve("b", "--join")
	c.serve("c", "--join")
	leader := c.awaitHealth()

	w := startWorkload(t, *faultSeed, c.node("lucky"), c.node("unlucky"))
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	pauses, counts := map[string][]time.Duration{}, map[string]int{}
	kinds, done := len(faults)+len(epochFaults), 0
	defer func() { t.Logf("TOTAL seed %d: %d faults %v; %s", *faultSeed, done, counts, w.totals()) }()
	var order []int
	for ; done < *faultCount && !t.Failed(); done++ {
		if done%kinds == 0 {
			if order = random.Perm(kinds); done > 0 {
				w.checkRound(t)
			}
		}
		kind, victim, began := order[done%kinds], leader, w.now()
		// In the first round too, the survivor of one recovery lacks writes.
		if done >= kinds && random.IntN(3) == 0 || done < kinds && kind == kinds-1 {
			victim = others(leader)[random.IntN(2)]
		}
		var name string
		if kind < len(faults) {
			name = faults[kind].name
			t.Logf("%v: %s of %s, with %s leading", began.Round(time.Second), name, victim, leader)
			end := faults[kind].inject(c, victim)
			time.Sleep(time.Second)
			w.awaitProgress(t) // with the fault still there
			if victim == leader {
				pauses[name] = append(pauses[name], w.longestPause(began))
			}
			end()
		} else {
			fault := epochFaults[kind-len(faults)]
			name = fault.name
			t.Logf("%v: %s, on %s, with %s leading", began.Round(time.Second), name, victim, leader)
			w.withOneTaker(func() { fault.run(c, w, victim) })
			c.regrow()
		}
		counts[name]++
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
