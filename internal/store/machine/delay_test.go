package machine

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

func scheduleOp(delay time.Duration, tuples ...tuple.Tuple) wire.Op {
	return wire.Op{Kind: wire.Schedule, Space: "s", Tuples: tuples, Delay: delay}
}

func TestDelaysEndInBoundedStepsAndGoWithTheirSpace(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(scheduleOp(time.Second, slices.Repeat([]tuple.Tuple{job(1)}, maxTidied+10)...))
	p.do(scheduleOp(time.Hour, job(2)))
	if left := r.Leftovers(nil)["s"]; left[len(left)-1].Delay != time.Hour {
		t.Errorf("a move would give the last tuple the delay %v", left[len(left)-1].Delay)
	}
	if r.pass(time.Second - 1); r.visible("s") != 0 || r.Deadline() != time.Second {
		t.Fatalf("%d came early, and the deadline is %v", r.visible("s"), r.Deadline())
	}
	if r.pass(1); r.visible("s") != maxTidied || r.Deadline() > r.clock {
		t.Fatalf("one step brought out %d, and the next is at %v", r.visible("s"), r.Deadline())
	}
	if r.pass(0); r.visible("s") != maxTidied+10 {
		t.Fatalf("two steps brought out %d", r.visible("s"))
	}
	p.do(wire.Op{Kind: wire.Delete, Space: "s"})
	if r.pass(time.Minute); r.Deadline() != lease.Forever {
		t.Errorf("something is still due at %v", r.Deadline())
	}
}

func TestBackoffStopsDoubling(t *testing.T) {
	r := newRig(t)
	r.open().do(writeOp(job(1)))
	for _, delay := range []time.Duration{2 * time.Minute, 4 * time.Minute, 5 * time.Minute, 5 * time.Minute} {
		p, id := r.open(), r.newID()
		p.do(wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: id, Term: time.Second})
		if got := p.do(wire.Op{Kind: wire.Fail, Lease: id, Delay: 2 * time.Minute}); time.Duration(got.Number) != delay {
			t.Fatalf("got %+v, want %v", got, delay)
		}
		r.pass(delay)
	}
}

func TestVersion1KeepsNoWorkerCauseOrDelay(t *testing.T) {
	run := func(label string, delay time.Duration) []byte {
		r := newRig(t)
		r.version = wire.Version1
		p, first := r.open(), r.newID()
		write := writeOp(job(1), job(2))
		write.Causes = []string{label}
		p.do(write)
		p.do(wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: first, Term: time.Second, Label: label})
		p.do(wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: r.newID(), Term: time.Second, Label: label})
		p.do(wire.Op{Kind: wire.Read, Space: "other", Templates: anything, Wait: wire.Block, Delay: delay})
		p.do(wire.Op{Kind: wire.Fail, Lease: first, Label: label, Delay: delay})
		return snapshotOf(t, r.Machine, 0)
	}
	if !bytes.Equal(run("", 0), run("ann", time.Hour)) {
		t.Error("fields that version 1 passes over have changed its state")
	}
}

func TestDelaysCountOutagesAndNoOtherChangeOfDate(t *testing.T) {
	r := newRig(t)
	dated := func(offset time.Duration) {
		r.apply(Command[*batch]{Date: 1e12 + (r.clock + offset).Milliseconds()})
	}
	dated(0)
	r.open().do(scheduleOp(10*time.Hour, job(1)))
	r.pass(time.Minute) // The session ends.
	for _, step := range []struct {
		name        string
		resumes     bool
		offset, due time.Duration
	}{
		{"the date is set forward", false, time.Hour, 10 * time.Hour},
		{"an outage of two hours", true, 3 * time.Hour, 8*time.Hour + dateSlack},
		{"a leader whose date is behind", true, 0, 8*time.Hour + dateSlack},
		{"the earlier leader again", true, 3 * time.Hour, 8*time.Hour + dateSlack},
		{"an outage past the due time", true, 24 * time.Hour, r.clock},
	} {
		if step.resumes {
			r.Resume(r.clock)
		}
		if err := r.Restore(r.clock, bytes.NewReader(snapshotOf(t, r.Machine, r.clock))); err != nil {
			t.Fatal(err)
		}
		if dated(step.offset); r.Deadline() != step.due {
			t.Fatalf("after %s, the tuple is due at %v, want %v", step.name, r.Deadline(), step.due)
		}
	}
	if r.pass(0); r.visible("s") != 1 {
		t.Error("the tuple did not come out")
	}
}
