package ring_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/ring"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
)

const lease = 3 * time.Second

type rig struct {
	*testing.T
	site      *site.Site
	algorithm ring.Algorithm
	members   map[int64]*ring.Member
}

// withRing runs a test on a ring of the IDs 1 to n, each on its own host.
func withRing(t *testing.T, algorithm ring.Algorithm, n int64, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t, site.New(t), algorithm, map[int64]*ring.Member{}}
		r.site.Server("server")
		for id := int64(1); id <= n; id++ {
			r.join(host(id), id)
		}
		time.Sleep(time.Second)
		test(r)
	})
}

func host(id int64) string { return fmt.Sprint("host", id) }

func (r rig) join(host string, id int64) {
	m, err := ring.Join(r.Context(), r.site.Node(host).Client, "pumps", ring.Config{ID: id, Algorithm: r.algorithm, Lease: lease})
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { m.Close() })
	r.members[id] = m
}

// elected checks that exactly ids, or all members, form a ring that has held a
// proper election, and returns the leader's status.
func (r rig) elected(ids ...int64) ring.Status {
	r.Helper()
	if ids == nil {
		ids = slices.Sorted(maps.Keys(r.members))
	}
	var order []int64
	for id := ids[0]; r.members[id] != nil && !slices.Contains(order, id); id = r.members[id].Status().Successor {
		order = append(order, id)
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), ids) {
		r.Fatalf("the ring is %v, want one of %v", order, ids)
	}
	leader, want, _ := r.algorithm.Simulate(order)
	messages := 0
	for _, id := range ids {
		s, role := r.members[id].Status(), ring.Follower
		if id == leader {
			role = ring.Leader
		}
		if s.Role != role || s.Leader != leader || s.Epoch != r.members[leader].Status().Epoch {
			r.Fatalf("member %d: %+v; want a %s of %d", id, s, role, leader)
		}
		messages += s.Messages
	}
	if messages != want {
		r.Errorf("%d messages, want %d", messages, want)
	}
	return r.members[leader].Status()
}

func TestRingElectsAgainWhenMembersChange(t *testing.T) {
	for _, algorithm := range []ring.Algorithm{ring.Phased, ring.Flooding} {
		withRing(t, algorithm, 6, func(r rig) {
			last := r.elected()
			again := func(after time.Duration) {
				r.Helper()
				time.Sleep(after)
				now := r.elected()
				if now.Epoch <= last.Epoch {
					r.Errorf("epoch %d follows %d", now.Epoch, last.Epoch)
				}
				last = now
			}
			r.site.Host(host(last.Leader)).Crash()
			delete(r.members, last.Leader)
			again(lease + time.Second)
			r.join("newcomer", 99)
			again(time.Second)
			for len(r.members) > 1 {
				r.members[last.Leader].Close()
				delete(r.members, last.Leader)
				again(time.Second)
			}
		})
	}
}

func TestMemberWithTheSameIDTakesOver(t *testing.T) {
	withRing(t, ring.Phased, 3, func(r rig) {
		first := r.members[2]
		r.site.Host(host(3)).Crash()
		r.join("twin", 2)
		r.join("spare", 3)
		time.Sleep(time.Second) // Less than the crashed member's lease.
		r.elected()
		for _, err := range first.Watch(r.Context()) {
			if !errors.Is(err, channel.ErrReplaced) || first.Status().Role != ring.Follower {
				r.Fatalf("the first member 2: %+v, %v", first.Status(), err)
			}
		}
	})
}

func TestPartitionGivesEachSideALeader(t *testing.T) {
	withRing(t, ring.Phased, 5, func(r rig) {
		r.site.Server("other")
		time.Sleep(5 * time.Second)
		r.elected()
		r.site.Partition(r.site.Host("other"), r.site.Host(host(1)), r.site.Host(host(2)))
		time.Sleep(30 * time.Second)
		r.elected(1, 2)
		r.elected(3, 4, 5)
		r.site.Heal()
		time.Sleep(time.Minute)
		r.elected()
	})
}

func TestLeaderStaysWhileTheServerIsAway(t *testing.T) {
	withRing(t, ring.Phased, 3, func(r rig) {
		before := r.elected()
		r.site.Host("server").Crash()
		time.Sleep(20 * time.Second)
		r.site.Server("replacement")
		time.Sleep(30 * time.Second)
		if after := r.elected(); after != before {
			r.Errorf("%+v became %+v", before, after)
		}
	})
}

func TestMixedRingUsesPhases(t *testing.T) {
	withRing(t, ring.Flooding, 3, func(r rig) {
		r.algorithm = ring.Phased
		r.join("newcomer", 4)
		time.Sleep(time.Second)
		r.elected()
	})
}

func TestWatchAndLookupShowTheLeader(t *testing.T) {
	withRing(t, ring.Flooding, 2, func(r rig) {
		var leaders []int64
		for status, err := range r.members[1].Watch(r.Context()) {
			if err != nil {
				r.Fatal(err)
			}
			if status.Leader != 0 {
				leaders = append(leaders, status.Leader)
			}
			if len(leaders) == 2 {
				break
			} else if len(r.members) == 2 {
				r.join("newcomer", 3)
			}
		}
		if !slices.Equal(leaders, []int64{2, 3}) {
			r.Errorf("leaders %v", leaders)
		}
		time.Sleep(2 * time.Second)
		observer := r.site.Node("observer")
		now := r.elected()
		items, err := observer.Lookup(r.Context(), lookup.Type("djinn.channel").Where("Ring.name=pumps", "Ring.role=leader",
			fmt.Sprint("Ring.epoch=", now.Epoch), fmt.Sprint("Ring.successor=", now.Successor), "Channel.device=pumps-3"))
		senders, _ := observer.Lookup(r.Context(), lookup.Type("djinn.channel/sender"))
		if err != nil || len(items) != 1 || len(senders) != 3 {
			r.Errorf("leaders %v, senders %v, %v", items, senders, err)
		}
	})
}
