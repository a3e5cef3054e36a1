package machine

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

func subscribeOp(shared bool) wire.Op {
	return wire.Op{Kind: wire.Subscribe, Space: "s", Templates: anything, Level: wire.Written, Shared: shared}
}

func bulkyJob(n int) tuple.Tuple {
	return tuple.Must("Job", tuple.Fields{"n": n, "pad": strings.Repeat("x", 10_000)})
}

func (r *rig) subscribers(n int) (peers []*peer) {
	for range n {
		p := r.open()
		p.do(subscribeOp(true))
		peers = append(peers, p)
	}
	return peers
}

func TestASessionGetsOneEventForAllItsSubscriptionsThatCanShare(t *testing.T) {
	for version, want := range map[wire.Version][][]uint64{
		wire.Version1: {{1}, {2}, {3}, {4}},
		wire.Version2: {{1, 3, 4}, {2}},
	} {
		r := newRig(t)
		r.version = version
		p := r.open()
		p.send(p.batchOf(subscribeOp(true), subscribeOp(false), subscribeOp(true), subscribeOp(true)))
		r.open().do(writeOp(job(1)))
		var got [][]uint64
		for _, event := range p.listen() {
			got = append(got, append([]uint64{event.ID}, event.Also...))
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("version %d posts events for %v, want %v", version, got, want)
		}
		if p.do(wire.Op{Kind: wire.Flush}); r.eventTuples.bytes != 0 {
			t.Errorf("version %d still counts %d bytes of events", version, r.eventTuples.bytes)
		}
	}
}

func TestFrozenSubscribersAreShedAndALiveOneMissesNothing(t *testing.T) {
	r := newRig(t)
	r.limits.Events = 1 << 20
	peers, writer := r.subscribers(21), r.open()
	live := peers[20]
	for n := range 500 {
		writer.do(writeOp(bulkyJob(n)))
		if got := live.listen(); len(got) != 1 || !slices.Equal(got[0].Tuples, []tuple.Tuple{bulkyJob(n)}) {
			t.Fatalf("write %d gave %d events, or the wrong one", n, len(got))
		}
		live.do(wire.Op{Kind: wire.Flush})
		if r.eventTuples.bytes > r.limits.Events {
			t.Fatalf("%d bytes of events wait", r.eventTuples.bytes)
		}
	}
	if _, _, err := r.OutboxAfter(peers[0].id, 0); !errors.Is(err, wire.ErrNoSession) {
		t.Errorf("a frozen subscriber's outbox gives %v", err)
	}
}

func TestASubscriberThatOwesAReceiptGetsAGapAndKeepsWhatItTook(t *testing.T) {
	r := newRig(t)
	r.limits.Events = 100_000
	p, writer := r.subscribers(1)[0], r.open()
	writer.do(writeOp(job(0)))
	p.do(takeOp(wire.NoWait))
	for n := range 50 {
		writer.do(writeOp(bulkyJob(n)))
	}
	if events := p.listen(); len(events) == 0 || len(events) > 25 || events[len(events)-1].Tuples != nil || r.visible("s") != 50 {
		t.Errorf("it has %d events, and the space %d tuples", len(events), r.visible("s"))
	}
}

func TestASnapshotHoldsTheTupleOfManyEventsOnce(t *testing.T) {
	r := newRig(t)
	peers := r.subscribers(20)
	r.open().do(writeOp(bulkyJob(1), bulkyJob(2), bulkyJob(1)))
	saved := snapshotOf(t, r.Machine, 0)
	if len(saved) > 70_000 {
		t.Errorf("the snapshot has %d bytes", len(saved))
	}
	counted := r.eventTuples.bytes
	if err := r.Restore(0, bytes.NewReader(saved)); err != nil {
		t.Fatal(err)
	}
	if r.eventTuples.bytes != counted || !bytes.Equal(snapshotOf(t, r.Machine, 0), saved) {
		t.Errorf("the restored machine differs: it counts %d bytes of events for %d", r.eventTuples.bytes, counted)
	}
	var got []tuple.Tuple
	for _, event := range peers[7].listen() {
		got = append(got, event.Tuples...)
	}
	if !slices.Equal(got, []tuple.Tuple{bulkyJob(1), bulkyJob(2), bulkyJob(1)}) {
		t.Errorf("a subscriber has %d events, or the wrong ones", len(got))
	}
}
