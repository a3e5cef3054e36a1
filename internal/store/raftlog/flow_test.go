package raftlog

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A throttle slows what each connection to a member delivers, and counts it.
type throttle struct {
	rate     atomic.Int64 // bytes a second, or 0 for no limit
	received atomic.Int64
	delay    atomic.Int64 // of each request that has entries
	held     atomic.Pointer[heldAnswers]
}

// limit sets the rate until the test ends. A read that is pausing then must be
// waited for, since fake time stops with the test.
func (th *throttle) limit(t *testing.T, rate int64) {
	th.rate.Store(rate)
	t.Cleanup(func() {
		th.rate.Store(0)
		time.Sleep(throttledRead * time.Second / time.Duration(rate))
	})
}

// delayEntries acts as a slow disk until the test ends: entries wait, and heartbeats do not.
func (th *throttle) delayEntries(t *testing.T, delay time.Duration) {
	th.delay.Store(int64(delay))
	t.Cleanup(func() {
		th.delay.Store(0)
		time.Sleep(delay)
	})
}

// throttledRead is the most bytes that one read returns.
const throttledRead = 16 << 10

type throttledConn struct {
	net.Conn
	*throttle
}

func (c throttledConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), throttledRead)])
	c.received.Add(int64(n))
	if delay := c.delay.Load(); delay > 0 && bytes.Contains(p[:n], []byte("AppendedAt")) {
		time.Sleep(time.Duration(delay))
	}
	if rate := c.rate.Load(); rate > 0 {
		time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
	}
	return n, err
}

// heldAnswers wait, if their connection is from an address with the prefix, until released closes.
type heldAnswers struct {
	prefix   string
	released chan struct{}
}

func (c throttledConn) Write(p []byte) (int, error) {
	if held := c.held.Load(); held != nil && strings.HasPrefix(c.RemoteAddr().String(), held.prefix) {
		<-held.released
	}
	return c.Conn.Write(p)
}

// proposeMegabytes adds lines that the machine keeps.
func proposeMegabytes(t *testing.T, l *Log[int], n int) {
	for i := range n {
		propose(t, l, fmt.Sprint(i, strings.Repeat("x", 1<<20)))
	}
}

func (m *testMember) peer(of *testMember) Peer {
	for _, p := range m.Peers() {
		if p.ID == of.ID() {
			return p
		}
	}
	return Peer{}
}

func TestAMemberOnASlowLinkCatchesUp(t *testing.T) {
	const megabytes, rate = 4, 60 << 10
	for _, by := range []string{"entries", "snapshot"} {
		t.Run(by, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				leader, slow, fast := c.members[0], c.members[1], c.members[2]
				slow.stop()
				proposeMegabytes(t, leader.Log, megabytes)
				if by == "snapshot" {
					must(t, leader.compact())
				}
				slow.link.limit(t, rate)
				c.run(slow)
				time.Sleep(10 * time.Second)
				if p := leader.peer(slow); !p.Reachable || p.Lag < 10*time.Second || leader.peer(fast).Lag != 0 {
					t.Errorf("the leader sees the slow member as %+v, and the other as %+v", p, leader.peer(fast))
				}
				fast.stop()
				propose(t, leader.Log, "needs the slow member")
				time.Sleep(time.Second)
				wantLines(t, slow.book, leader.book.read().Lines...)
				// One entry was on its way when the member stopped.
				if got := slow.link.received.Load() >> 20; got > megabytes+1 || leader.peer(slow).Lag != 0 {
					t.Errorf("it took %d MiB to copy %d, and the member is %+v", got, megabytes, leader.peer(slow))
				}
			})
		})
	}
}

func TestTheLogIsKeptForAMemberThatIsCatchingUp(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, slow := c.members[0], c.members[1]
		slow.link.limit(t, 1<<20)
		proposeMegabytes(t, leader.Log, 6)
		time.Sleep(4 * time.Second)
		must(t, leader.compact())
		proposeMegabytes(t, leader.Log, 4)
		must(t, leader.compact())
		time.Sleep(20 * time.Second)
		if got := slow.link.received.Load() >> 20; got > 10 || slow.book.read().Count != 10 {
			t.Errorf("it took %d MiB to copy %d of 10", got, slow.book.read().Count)
		}
	})
}

func TestALeaderThatVanishesInMidSnapshotBlocksNobody(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		leader, slow := c.members[0], c.members[1]
		slow.stop()
		proposeMegabytes(t, leader.Log, 4)
		must(t, leader.compact())
		slow.link.limit(t, 1<<20)
		c.run(slow)
		time.Sleep(2500 * time.Millisecond)
		c.net.Partition(leader.host)
		time.Sleep(maxPause + time.Second)
		propose(t, c.leader(leader).Log, "needs the slow member's vote")
	})
}

type fakeSocket struct {
	net.Conn
	sizes []int
}

func (s *fakeSocket) SetWriteBuffer(size int) error {
	s.sizes = append(s.sizes, size)
	return nil
}

func TestTheSendBufferFollowsTheLink(t *testing.T) {
	const trip = 10 * time.Millisecond
	socket := new(fakeSocket)
	b, now := limitSendBuffer(socket), time.Now()
	run := func(rate int) {
		for range time.Second / trip {
			now = now.Add(trip)
			b.fit(min(b.size, rate/int(time.Second/trip)), now)
		}
	}
	if run(2 << 20); !slices.Equal(socket.sizes, []int{minSendBuffer}) {
		t.Errorf("on a slow link it had the sizes %v", socket.sizes)
	}
	if run(100 << 20); b.size != 2<<20 {
		t.Errorf("on a link that holds 1 MiB, it had the sizes %v", socket.sizes)
	}
	if run(2 << 20); b.size != minSendBuffer {
		t.Errorf("on a link that is slow again, it had the sizes %v", socket.sizes)
	}
}
