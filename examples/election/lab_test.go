//go:build lab

package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabEightDevicesReplaceAKilledLeaderWithNoServer(t *testing.T) {
	l, election := lab.New(t), proc.Build(t, "examples/election")
	devices := map[int64]*proc.Process{}
	for id := int64(1); id <= 8; id++ {
		devices[id] = l.Host(fmt.Sprint("device", id)).Start(election, "--ring=pumps", "--json", "--id", strconv.FormatInt(id, 10))
	}

	elected := func() (leader, epoch int64) {
		ids := slices.Sorted(maps.Keys(devices))
		var seen *observer
		proc.Eventually(t, fmt.Sprint("one ring of ", ids, " with a leader"), func() bool {
			seen = newObserver()
			for id, device := range devices {
				for line := range strings.Lines(device.Stdout.String()) {
					seen.note(id, line)
				}
			}
			return seen.settled(ids) != nil
		})
		var leaders []int64
		messages := 0
		for _, id := range ids {
			if messages += seen.latest(id).Messages; seen.latest(id).Role == "leader" {
				leaders = append(leaders, id)
			}
		}
		if len(leaders) != 1 || messages > algorithm.Bound(len(ids)) {
			t.Fatalf("leaders %v after %d messages", leaders, messages)
		}
		return leaders[0], seen.latest(leaders[0]).Epoch
	}
	leader, before := elected()
	devices[leader].Kill()
	delete(devices, leader)
	if _, after := elected(); after <= before {
		t.Errorf("epoch %d follows %d", after, before)
	}
}
