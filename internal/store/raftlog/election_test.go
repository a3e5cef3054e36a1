package raftlog

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestAnElectionReachesAMemberThatHasRestarted(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		asker, voter := c.members[1], c.members[2]
		id := serverID(voter.ID())
		// The term is long past, so the requests change nothing.
		header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(serverID(asker.ID()))}
		for _, ask := range []func() error{
			func() error {
				return asker.transport.RequestPreVote(id, raft.ServerAddress(id), &raft.RequestPreVoteRequest{RPCHeader: header}, new(raft.RequestPreVoteResponse))
			},
			func() error {
				return asker.transport.RequestVote(id, raft.ServerAddress(id), &raft.RequestVoteRequest{RPCHeader: header}, new(raft.RequestVoteResponse))
			},
		} {
			must(t, ask())
			voter.stop()
			c.run(voter)
			must(t, ask())
		}
	})
}

func TestTheLongerLogWinsAsSoonAsBothSurvivorsMissTheLeader(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		old, ahead, behind := c.members[0], c.members[1], c.members[2]
		// One survivor is slow to miss the leader, and the other slow to stand again.
		for m, heartbeat := range map[*testMember]time.Duration{ahead: heartbeatTimeout, behind: 350 * time.Millisecond} {
			settings := m.raft.ReloadableConfig()
			settings.HeartbeatTimeout, settings.ElectionTimeout = heartbeat, time.Minute
			must(t, m.raft.ReloadConfig(settings))
		}
		c.net.Partition(behind.host)
		propose(t, old.Log, "only at two")
		old.host.Crash()
		c.net.Heal()
		if c.leader(old) != ahead {
			t.Error("the member with the shorter log leads")
		}
	})
}

// Raft's timers are random, so this counts. About 6 elections tie, and 22 if a member runs against one that has just begun to stand.
func TestElectionsOverADistanceSeldomTie(t *testing.T) {
	overADistance(t, func(t *testing.T, c *cluster, _ *testMember) {
		ties := 0
		for range 60 {
			old := c.leader(nil)
			c.net.Partition(old.host)
			for !slices.ContainsFunc(c.members, func(m *testMember) bool { return m != old && m.raft.State() == raft.Leader }) {
				time.Sleep(rpcRetry)
			}
			if c.leader(old).Term() > old.Term()+1 {
				ties++
			}
			c.net.Heal()
			old.host.CutConnections()
			time.Sleep(dialTimeout)
		}
		if ties > 17 {
			t.Errorf("%d of 60 elections tied", ties)
		}
	})
}
