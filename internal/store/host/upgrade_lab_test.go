//go:build lab

package host_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// serveWith runs a binary on a host, with its state where storeDir looks.
func (c *labCluster) serveWith(binary, host string, flags ...string) *proc.Process {
	h := c.Host(host)
	c.servers[host] = h.Start(binary, append([]string{"serve", "--state", filepath.Join(h.Dir(), "state")}, flags...)...)
	return c.servers[host]
}

func (c *labCluster) storeDir(host string) string {
	return filepath.Join(c.Host(host).Dir(), "state", "group-public", "store")
}

// stateHashes freezes the members, and hashes the state that each one's directory holds.
func (c *labCluster) stateHashes() (hashes []string) {
	copies := c.t.TempDir()
	defer os.RemoveAll(copies)
	for _, host := range memberHosts {
		c.servers[host].Signal(syscall.SIGSTOP)
	}
	failures := map[string]error{}
	for _, host := range memberHosts {
		failures[host] = os.CopyFS(filepath.Join(copies, host), os.DirFS(c.storeDir(host)))
	}
	for _, host := range memberHosts {
		c.servers[host].Signal(syscall.SIGCONT)
	}
	for _, host := range memberHosts {
		contents, err := raftlog.Salvage(machine.NewMachine(), filepath.Join(copies, host))
		if err != nil || failures[host] != nil {
			return []string{fmt.Sprint(host, " was caught in mid-write: ", err), fmt.Sprint(failures[host])}
		}
		hash := sha256.New()
		must(c.t, contents.Write(hash))
		hashes = append(hashes, fmt.Sprintf("%.8x", hash.Sum(nil)))
	}
	return hashes
}

// wantOneState tries until it catches the members with logs of one length.
func (c *labCluster) wantOneState(when string) {
	c.t.Helper()
	proc.Eventually(c.t, "equal states "+when, func() bool {
		hashes := c.stateHashes()
		c.t.Log(when, hashes)
		return len(slices.Compact(hashes)) == 1
	})
}

// useEverything runs what the workload does not, where the rules of two versions might differ.
func useEverything(t *testing.T, node *djinn.Node, name string) {
	ctx, many := t.Context(), make([]Job, 3000)
	for i := range many {
		many[i].N = i
	}
	jobs, doomed := space.Of[Job](node.Space(name)), space.Of[Job](node.Space(name+"-doomed"))
	for range 2 {
		_, err := jobs.Notify(ctx, tuple.Where("n<5"))
		must(t, err)
	}
	must(t, jobs.Write(ctx, many...))
	must(t, doomed.Write(ctx, many...))
	_, err := jobs.WriteLeased(ctx, 100*time.Millisecond, many...)
	must(t, err)
	_, err = jobs.Claim(ctx, tuple.Where("n>2990"))
	must(t, err)
	_, err = jobs.Take(ctx, tuple.Where("n!=0"))
	must(t, err)
	must(t, node.Space(name+"-doomed").Delete(ctx))
	must(t, node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error { return jobs.In(tx).Write(ctx, Job{-1}) }))
	must(t, node.Mailbox(name).Create(ctx))
	must(t, node.Mailbox(name).Send(ctx, Job{1}))

	must(t, node.Space(name+"-misfits").Write(ctx, tuple.Must("Job", tuple.Fields{"n": "text"})))
	if _, err := space.Of[Job](node.Space(name+"-misfits")).TryTake(ctx, tuple.Template{}); err == nil {
		t.Error("a tuple that does not fit was taken")
	}
	_, err = node.Space(name+"-misfits.failed").TryRead(ctx, tuple.Template{})
	must(t, err)
}

// useLaterConditions asks for what version 1 lacks. A refusal must spare the writes that share its batch.
func useLaterConditions(t *testing.T, s *space.Space, works bool) {
	ctx, later := t.Context(), tuple.Where("fw:>=v1.9", "!owner?")
	must(t, s.Write(ctx, tuple.Must("Job", tuple.Fields{"fw": "1.10.2"})))
	var writing sync.WaitGroup
	defer writing.Wait()
	for range 8 {
		writing.Go(func() {
			if err := s.Write(ctx, tuple.Must("Job", nil)); err != nil {
				t.Error(err)
			}
		})
	}
	_, takeErr := s.TryTake(ctx, later)
	_, readErr := s.Count(ctx, later)
	for _, err := range []error{readErr, takeErr} {
		if works != (err == nil) || !works && !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("%s: %v", s.Name(), err)
		}
	}
}

// forceSnapshots logs enough for each member to save the state that it has computed itself.
func forceSnapshots(t *testing.T, node *djinn.Node) {
	bulk := tuple.Must("Bulk", tuple.Fields{"pad": strings.Repeat("x", 900_000)})
	for range 11 {
		must(t, node.Space("bulk").Write(t.Context(), bulk))
		_, err := node.Space("bulk").Take(t.Context(), tuple.Template{})
		must(t, err)
	}
}

func TestLabRollingUpgrade(t *testing.T) {
	t.Parallel()
	c, released := newLabCluster(t), proc.Releases[0].Build(t, "cmd/djinn")
	c.serveWith(released, "a")
	c.serveWith(released, "b", "--join")
	c.serveWith(released, "c", "--join")
	c.awaitHealth()
	node := c.node("client")
	w := startWorkload(t, 1, node, c.node("other"))
	restart := func(binary, host string) {
		c.servers[host].Stop()
		c.serveWith(binary, host)
		c.awaitHealth()
		w.awaitProgress(t)
	}
	wantVersions := func(store, a, b, other wire.Version) {
		t.Helper()
		want := map[string]wire.Version{"": store, "a": a, "b": b, "c": other}
		proc.Eventually(t, fmt.Sprint("the versions ", want), func() bool {
			status := c.status()
			got := map[string]wire.Version{"": status.Version}
			for _, m := range status.Members {
				got[m.Host] = m.Version
			}
			return maps.Equal(got, want)
		})
	}

	restart(c.binary, "c")
	useEverything(t, node, "old-leader")
	useLaterConditions(t, node.Space("old-leader-versions"), false)
	forceSnapshots(t, node)
	c.wantOneState("with one member upgraded")
	restart(released, "c") // Until the last is upgraded, there is a way back.
	wantVersions(1, 1, 1, 1)

	restart(c.binary, "c")
	restart(c.binary, "b")
	for c.awaitHealth() == "a" {
		restart(released, "a")
	}
	useEverything(t, node, "new-leader")
	useLaterConditions(t, node.Space("new-leader-versions"), false)
	forceSnapshots(t, node)
	wantVersions(1, 1, 2, 2)
	c.wantOneState("with an upgraded leader")

	restart(c.binary, "a")
	wantVersions(2, 2, 2, 2)
	useEverything(t, node, "upgraded")
	useLaterConditions(t, node.Space("upgraded-versions"), true)
	forceSnapshots(t, node)
	c.wantOneState("with all upgraded")
	w.stop()
	w.check(t)

	c.djinn("backup", filepath.Join(c.Host("operator").Dir(), "backup"))
	c.servers["a"].Stop()
	downgraded := c.serveWith(released, "a")
	if downgraded.Wait() == 0 || !strings.Contains(downgraded.Stderr.String(), "has format 2, from a newer Djinn") {
		t.Errorf("the released server did not refuse newer data: %s", downgraded.Stderr)
	}
	c.serveWith(released, "d", "--join").Stderr.Await("cannot join store default yet: .*upgrade")
	c.serveWith(released, "e", "--store", "old").Stderr.Await("store started")
	restore := c.Host("operator").Start(released, "restore", "--store", "old", filepath.Join(c.Host("operator").Dir(), "backup"))
	if restore.Wait() == 0 || !strings.Contains(restore.Stderr.String(), "has format 2, from a newer Djinn") {
		t.Errorf("the released server did not refuse a newer backup: %s", restore.Stderr)
	}
}
