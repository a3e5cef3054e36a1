package raftlog

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

func TestReadsWriteNothingAndShareRoundTrips(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		const trip = 10 * time.Millisecond
		leader := c.members[0]
		propose(t, leader.Log, "lease 1h")
		c.net.SetLatency(trip / 2)
		last, start, done := leader.raft.LastIndex(), time.Now(), make(chan error)
		for range 100 {
			go func() { done <- leader.Barrier(t.Context()) }()
		}
		for range 100 {
			must(t, <-done)
		}
		if took, logged := time.Since(start), leader.raft.LastIndex()-last; logged != 0 || took < trip || took > 3*trip {
			t.Errorf("100 reads took %v, and logged %d entries", took, logged)
		}
	})
}

func TestAnswersFromBeforeAReadProveNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		old, next := c.members[0], c.members[1]
		// Both followers have answered a heartbeat, and the answers are on their way. Nothing else reaches the leader.
		released := make(chan struct{})
		old.link.held.Store(&heldAnswers{"", released})
		for _, m := range c.members[1:] {
			m.link.held.Store(&heldAnswers{old.host.Addr().String() + ":", released})
		}
		time.Sleep(heartbeatTimeout / 4)
		id := serverID(next.ID())
		request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		must(t, c.members[2].transport.TimeoutNow(id, raft.ServerAddress(id), request, new(raft.TimeoutNowResponse)))
		propose(t, c.leader(old).Log, "acknowledged")
		if leading, _ := old.Leading(); !leading {
			t.Error("the old leader knows already, so the test proves nothing")
		}

		done := make(chan error)
		go func() { done <- old.Barrier(t.Context()) }()
		synctest.Wait()
		c.net.Block(old.host, next.host)
		c.net.Block(old.host, c.members[2].host)
		close(released)
		if err := <-done; !errors.Is(err, ErrNotLeader) {
			t.Errorf("the barrier gave %v at a member that holds %q", err, old.book.read().Lines)
		}
	})
}

func TestAMemberWithNoVoteProvesNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, dir := c.members[0], filepath.Join(t.TempDir(), "store")
		must(t, CreateJoiner(dir, testIdentity))
		joiner := c.start(dir)
		must(t, leader.Add(t.Context(), joiner.ID()))
		time.Sleep(time.Second)
		c.net.Partition(leader.host, joiner.host)
		if err := leader.Barrier(t.Context()); !errors.Is(err, ErrNotLeader) {
			t.Errorf("the barrier gave %v", err)
		}
	})
}

func TestAReadSeesNoLeaseThatHasEnded(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader := c.members[0]
		propose(t, leader.Log, "lease 100ms")
		// The entry that ends it is slow to be stored, while heartbeats pass.
		for _, m := range c.members[1:] {
			m.link.delayEntries(t, 100*time.Millisecond)
		}
		time.Sleep(101 * time.Millisecond)
		if leader.book.read().Expired != 0 {
			t.Fatal("the lease has ended already, so the test proves nothing")
		}
		must(t, leader.Barrier(t.Context()))
		if leader.book.read().Expired == 0 {
			t.Error("the read sees a lease after its end")
		}
	})
}

func TestAReadSeesWhatAFollowerHasShown(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, follower, released := c.members[0], c.members[1], make(chan struct{})
		leader.book.locked(func() { leader.book.paused = released })
		leader.Submit("shown", func(int, error) {})
		time.Sleep(heartbeatTimeout)
		wantLines(t, follower.book, "shown")
		time.AfterFunc(heartbeatTimeout, func() { close(released) })
		must(t, leader.Barrier(t.Context()))
		wantLines(t, leader.book, "shown")
		<-released
	})
}
