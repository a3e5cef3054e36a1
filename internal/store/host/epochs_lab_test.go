//go:build lab

package host_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/testkit/proc"
)

// standIn is the host on which a backup is restored while the members are down.
const standIn = "d"

// epochFaults begin a new epoch, and so lose writes. Each tells the workload
// from when on it may, and leaves three members again.
var epochFaults = []epochFault{
	{"restore", func(c *labCluster, w *workload, victim string) {
		for _, host := range others(victim) {
			c.djinn("cluster", "remove", host)
		}
		file := c.backUp(w)
		w.rollBack(func() { c.djinn("restore", "--force", file) })
	}},
	{"restore elsewhere, and the old members return", func(c *labCluster, w *workload, _ string) {
		file := c.backUp(w)
		for _, host := range memberHosts {
			c.servers[host].Kill()
		}
		time.Sleep(shortTerm) // The stand-in cannot know who holds a lock.
		c.serveAndWait(standIn)
		w.rollBack(func() { c.djinn("restore", file) })
		w.awaitEveryNode(c.t)
		for _, host := range memberHosts {
			c.serve(host)
		}
		c.settle(memberHosts)
		c.regrow()
		c.djinn("cluster", "remove", standIn)
		c.servers[standIn].Kill()
		must(c.t, os.RemoveAll(filepath.Join(c.Host(standIn).Dir(), ".local")))
	}},
	{"recover, and the old members restart", func(c *labCluster, w *workload, victim string) {
		c.recoverOn(w, victim, func(host string) { c.servers[host].Kill() })
		for _, host := range others(victim) {
			c.serve(host)
		}
		c.settle(others(victim))
	}},
	{"recover, and the old majority wakes", func(c *labCluster, w *workload, victim string) {
		c.recoverOn(w, victim, func(host string) { c.servers[host].Signal(syscall.SIGSTOP) })
		for _, host := range others(victim) {
			c.servers[host].Signal(syscall.SIGCONT)
		}
		c.settle(others(victim))
	}},
}

type epochFault struct {
	name string
	run  func(c *labCluster, w *workload, victim string)
}

func others(host string) []string {
	return slices.DeleteFunc(slices.Clone(memberHosts), func(other string) bool { return other == host })
}

// backUp makes a backup, and then lets the workload write what a restore will lose.
func (c *labCluster) backUp(w *workload) (file string) {
	file = filepath.Join(c.Host("operator").Dir(), "backup")
	began := w.now()
	c.djinn("backup", file)
	w.mark(began, w.now())
	w.awaitProgress(c.t)
	return file
}

// recoverOn loses the other members, and recovers the store on survivor. One
// that follows is first cut off for a while, so that it lacks acknowledged writes.
func (c *labCluster) recoverOn(w *workload, survivor string, lose func(host string)) {
	var reached time.Duration // Every write that was acknowledged by then is in its log.
	var before admin.Status
	var self admin.Member
	proc.Eventually(c.t, "the survivor to have every entry", func() bool {
		reached, before = w.now(), c.status()
		i := slices.IndexFunc(before.Members, func(m admin.Member) bool { return m.Host == survivor })
		if i >= 0 {
			self = before.Members[i]
		}
		return i >= 0 && before.Available && self.Behind == 0
	})
	if self.Role == admin.Follower {
		c.Partition(c.Host(survivor))
		w.awaitProgress(c.t)
	}
	for _, host := range others(survivor) {
		lose(host)
	}
	c.Heal()
	time.Sleep(shortTerm) // The survivor may not know who holds a lock.
	w.rollBack(func() {
		proc.Eventually(c.t, "the recovery", func() bool {
			return c.try("--timeout", "1s", "cluster", "recover", survivor) || c.status().Epoch > before.Epoch
		})
	})
	w.mark(reached, w.now())
	w.awaitEveryNode(c.t)
}

// settle waits for the old members on hosts to stop by themselves, and drops their data.
func (c *labCluster) settle(hosts []string) {
	var retired []admin.Retired
	proc.Eventually(c.t, "the old members to stop", func() bool {
		// A server that was killed just after earlier data was dropped lists that again, for a lease.
		retired = slices.DeleteFunc(c.status().Retired, func(r admin.Retired) bool { return slices.Contains(c.dropped, r.ID) })
		return len(retired) == len(hosts)
	})
	c.djinn("cluster", "retire", retired[0].ID.String())
	for _, r := range retired {
		c.dropped = append(c.dropped, r.ID)
	}
	for _, host := range hosts {
		dirs, _ := filepath.Glob(filepath.Join(c.Host(host).Dir(), ".local/state/djinn/*/store.retired-*"))
		if len(dirs) != 1 {
			c.t.Fatalf("%s keeps its old data in %v", host, dirs)
		}
		must(c.t, os.RemoveAll(dirs[0]))
	}
	proc.Eventually(c.t, "the old data to leave lookup", func() bool {
		status := c.status()
		return status.Available && len(status.Retired) == 0
	})
}

// regrow makes a member of each member host that is a spare.
func (c *labCluster) regrow() {
	for _, host := range memberHosts {
		proc.Eventually(c.t, host+" to be a member", func() bool { return c.try("cluster", "add", host) })
	}
}
