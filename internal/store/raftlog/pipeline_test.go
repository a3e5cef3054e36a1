package raftlog

import (
	"strconv"
	"sync"
	"testing"
	"time"
)

const testTrip = 10 * time.Millisecond

// overADistance runs test once the leader has learnt that its members are a round trip away.
func overADistance(t *testing.T, test func(t *testing.T, c *cluster, leader *testMember)) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.net.SetLatency(testTrip / 2)
		time.Sleep(time.Second)
		propose(t, c.members[0].Log, "pad", "pad")
		test(t, c, c.members[0])
	})
}

// stream submits numbered lines at a steady pace. It returns those that ran, and the longest that one took.
func stream(t *testing.T, l *Log[int], lines int, pause time.Duration) (ran []string, longest time.Duration) {
	var answered sync.WaitGroup
	for i := range lines {
		line, start := strconv.Itoa(i), time.Now()
		answered.Add(1)
		l.Submit(line, func(_ int, err error) {
			defer answered.Done()
			if err != nil {
				t.Errorf("line %s gave %v", line, err)
			} else if ran, longest = append(ran, line), max(longest, time.Since(start)); len(ran) != i+1 {
				t.Errorf("line %s was answer %d", line, len(ran))
			}
		})
		time.Sleep(pause)
	}
	answered.Wait()
	return ran, longest
}

func TestACommandDoesNotWaitForTheRoundTripOfTheOneBefore(t *testing.T) {
	overADistance(t, func(t *testing.T, c *cluster, leader *testMember) {
		ran, longest := stream(t, leader.Log, 40, testTrip/5)
		if longest > testTrip {
			t.Errorf("a command took %v", longest)
		}
		time.Sleep(time.Second)
		c.wantEverywhere(ran...)
	})
}

func TestAPipelineOutlastsCutConnections(t *testing.T) {
	overADistance(t, func(t *testing.T, c *cluster, leader *testMember) {
		time.AfterFunc(2*testTrip+1, c.members[1].host.CutConnections)
		time.AfterFunc(4*testTrip+1, c.members[2].host.CutConnections)
		ran, _ := stream(t, leader.Log, 100, testTrip/2)
		time.Sleep(time.Second)
		c.wantEverywhere(ran...)
	})
}

func TestALargeEntryInAPipelineTakesOneRoundTrip(t *testing.T) {
	overADistance(t, func(t *testing.T, c *cluster, leader *testMember) {
		propose(t, leader.Log, megabyte) // It needs a connection of its own.
		start := time.Now()
		propose(t, leader.Log, "before", megabyte, "after")
		if took := time.Since(start); took > 6*testTrip {
			t.Errorf("three entries took %v", took)
		}
		time.Sleep(time.Second)
		c.wantEverywhere("before", "after")
	})
}

func TestALeaderWithAPipelineHandsOverAndIsMissed(t *testing.T) {
	overADistance(t, func(t *testing.T, c *cluster, first *testMember) {
		must(t, first.handOver())
		second := c.leader(first)
		time.Sleep(time.Second)
		propose(t, second.Log, "a", "b")
		c.net.Partition(second.host)
		second.Submit("lost", func(int, error) {})
		time.Sleep(10 * electionRound) // Votes that travel tie more often.
		propose(t, c.leader(second).Log, "c")
		c.net.Heal()
		time.Sleep(rpcTimeout + time.Second)
		c.wantEverywhere("a", "b", "c")
	})
}

func TestEntriesBehindOneThatIsStuckGiveGrace(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader := c.members[0]
		propose(t, leader.Log, "lease 1h")
		for _, m := range c.members[1:] {
			m.link.delayEntries(t, 2*stall)
		}
		before := leader.book.read().Resumes
		for range 4 { // often enough that the leader itself never seems to stall
			leader.Submit("pad", func(int, error) {})
			time.Sleep(stall / 2)
		}
		propose(t, leader.Log, "pad")
		if leader.book.read().Resumes == before {
			t.Error("holders got no grace for the time in which their renewals went unanswered")
		}
	})
}

func TestTheWindowHidesTheWayAndNotTheDisk(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		trip, disk time.Duration
		want       int
	}{{ms / 10, ms, 1}, {2 * ms, 10 * ms, 1}, {2 * ms, ms, 3}, {10 * ms, ms, maxEntriesInFlight}} {
		var p pace
		p.heartbeat(c.trip)
		p.heartbeat(time.Second) // a lost packet
		p.heartbeat(c.trip)
		sent := time.Now()
		for i := range 5 { // They leave together, and queue at the member.
			p.stored(sent, sent.Add(c.trip+time.Duration(i+1)*c.disk))
		}
		if got := p.window(); got != c.want {
			t.Errorf("with a round trip of %v and a disk that takes %v, it is %d", c.trip, c.disk, got)
		}
	}
}
