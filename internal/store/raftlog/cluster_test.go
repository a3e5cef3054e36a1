package raftlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

type cluster struct {
	t       *testing.T
	net     *memnet.Network
	addrs   sync.Map // member ID to address
	members []*testMember
}

type testMember struct {
	*Member[int]
	book *notebook
	host *memnet.Host
	dir  string
	stop func()
	link throttle
}

// inCluster runs test with a store that has grown to the given size.
func inCluster(t *testing.T, size int, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, net: memnet.New()}
		c.start(createIn(t, t.TempDir()))
		for range size - 1 {
			c.grow()
		}
		test(t, c)
	})
}

func (c *cluster) start(dir string) *testMember {
	m := &testMember{dir: dir, host: c.net.Host(fmt.Sprint("host", len(c.members)))}
	c.members = append(c.members, m)
	c.run(m)
	return m
}

func (c *cluster) run(m *testMember) {
	ctx := m.host.Context(c.t.Context())
	m.book = new(notebook)
	member, err := Open(ctx, m.book, Config{Dir: m.dir, Logger: slog.New(slog.DiscardHandler), Addrs: func(id uuid.UUID) []string {
		addr, _ := c.addrs.Load(id)
		return []string{addr.(string)}
	}})
	must(c.t, err)
	listener, err := network.From(ctx).Listen(ctx, ":7160")
	must(c.t, err)
	server := remote.NewServer(ctx, remote.ServerConfig{})
	server.HandleProtocol(handover.Raft, func(ctx context.Context, conn net.Conn) { member.Serve(ctx, throttledConn{conn, &m.link}) })
	server.Serve(listener)
	c.addrs.Store(member.ID(), m.host.Name()+":7160")
	m.Member, m.stop = member, func() {
		member.Close()
		server.Close()
	}
	c.t.Cleanup(m.stop)
}

func (c *cluster) grow() *testMember {
	dir := filepath.Join(c.t.TempDir(), "store")
	must(c.t, CreateJoiner(dir, testIdentity))
	leader := c.leader(nil)
	m := c.start(dir)
	must(c.t, leader.Add(c.t.Context(), m.ID()))
	time.Sleep(200 * time.Millisecond)
	must(c.t, leader.Promote(c.t.Context(), m.ID()))
	return m
}

// leader waits up to two seconds for a leader other than except.
func (c *cluster) leader(except *testMember) *testMember {
	c.t.Helper()
	for range 200 {
		for _, m := range c.members {
			if leading, _ := m.Leading(); leading && m != except {
				return m
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatal("no leader within 2 s")
	return nil
}

func (c *cluster) wantEverywhere(lines ...string) {
	c.t.Helper()
	for _, m := range c.members {
		wantLines(c.t, m.book, lines...)
	}
}

func TestANewMemberCatchesUpFromASnapshot(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		first := c.members[0]
		propose(t, first.Log, "old", "older")
		must(t, first.compact())
		propose(t, first.Log, "new")
		c.grow()
		c.grow()
		must(t, first.compact())
		propose(t, first.Log, "newest")
		time.Sleep(time.Second)
		c.wantEverywhere("old", "older", "new", "newest")
	})
}

func TestAMinorityRefusesAndExpiresNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		old := c.leader(nil)
		propose(t, old.Log, "before", "lease 100ms")
		c.net.Partition(old.host)
		if _, err := old.Propose(t.Context(), "cut off"); !errors.Is(err, remote.ErrOutcomeUnknown) {
			t.Errorf("a write that was cut off gave %v", err)
		}
		next := c.leader(old)
		propose(t, next.Log, "after")
		time.Sleep(time.Minute)
		if _, err := old.Propose(t.Context(), "refused"); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a write to the minority gave %v", err)
		}
		if err := old.Barrier(t.Context()); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a read of the minority gave %v", err)
		}
		if old.book.read().Expired != 0 || next.book.read().Expired == 0 {
			t.Error("the lease must end in the majority, and only there")
		}
		c.net.Heal()
		time.Sleep(rpcTimeout + time.Second)
		c.wantEverywhere("before", "after")
	})
}

func TestAMemberThatReturnsIsOfUseAtOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, away, other := c.members[0], c.members[1], c.members[2]
		away.stop()
		propose(t, leader.Log, "missed")
		time.Sleep(time.Minute)
		c.run(away)
		time.Sleep(2 * rpcRetry)
		other.stop()
		start := time.Now()
		propose(t, leader.Log, "needs it")
		if waited := time.Since(start); waited > rpcRetry {
			t.Errorf("the write waited %v", waited)
		}
	})
}

func TestALeaderThatStopsHandsOver(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		old, start := c.leader(nil), time.Now()
		old.stop()
		c.leader(old)
		if waited := time.Since(start); waited >= heartbeatTimeout {
			t.Errorf("the store had no leader for %v", waited)
		}
	})
}

func TestRemovalNeverStopsTheStore(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		first, lost, last := c.members[0], c.members[1], c.members[2]
		lost.stop()
		time.Sleep(2 * silence)
		if err := first.Remove(t.Context(), last.ID()); !errors.Is(err, fault.ErrInvalid) {
			t.Fatalf("removing the other live member gave %v", err)
		}
		must(t, first.Remove(t.Context(), lost.ID()))
		if err := first.Remove(t.Context(), first.ID()); !errors.Is(err, ErrNotLeader) {
			t.Fatalf("the leader's removal of itself gave %v", err)
		}
		must(t, c.leader(first).Remove(t.Context(), first.ID()))
		if err := last.Remove(t.Context(), last.ID()); !errors.Is(err, fault.ErrInvalid) {
			t.Fatalf("removing the only member gave %v", err)
		}
		first.stop()
		propose(t, last.Log, "alone")
	})
}

func TestSalvageKeepsWhatAFollowerHadNotYetApplied(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		leader, survivor := c.members[0], c.members[1]
		propose(t, leader.Log, "acknowledged")
		leader.host.Crash()
		survivor.stop()
		snapshot, err := Salvage(new(notebook), survivor.dir)
		must(t, err)
		dir := filepath.Join(t.TempDir(), "store")
		must(t, Create(dir, snapshot))
		_, book := mustOpen(t, dir)
		wantLines(t, book, "acknowledged")
	})
}

func TestAnEntryFromAnEarlierTermIsVoid(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		m := c.members[0]
		stale := &logEntry{time: time.Hour, commands: []string{"stale"}}
		must(t, m.raft.Apply(stale.encode(m.Term()-1), 0).Error())
		wantLines(t, m.book)
		if now := m.state.current().Now; now != 0 {
			t.Errorf("the clock jumped to %v", now)
		}
	})
}

func TestABarrierPassesOnlyAtALeaderThatAMajorityHears(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		old := c.leader(nil)
		for _, m := range c.members {
			if err := m.Barrier(t.Context()); (m == old) != (err == nil) {
				t.Errorf("the barrier at %s gave %v, while %s leads", m.host.Name(), err, old.host.Name())
			}
		}
		c.net.Partition(old.host)
		if leading, _ := old.Leading(); !leading {
			t.Fatal("the leader knows already that it is cut off, so the test would prove nothing")
		}
		if err := old.Barrier(t.Context()); !errors.Is(err, ErrNotLeader) {
			t.Errorf("the barrier at a leader that is cut off gave %v, so it would serve stale reads", err)
		}
	})
}
