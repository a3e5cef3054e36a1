package machine

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

const many = 3*maxTidied + 10

// drain logs entries until nothing is due, and checks that each lowers left by at most
// a bound. A member that starts from a snapshot at any point must do just the same.
func (r *rig) drain(bound int, left func() int) {
	r.t.Helper()
	for r.Deadline() <= r.clock {
		twin, before := NewMachine(), left()
		if err := twin.Restore(r.clock, bytes.NewReader(snapshotOf(r.t, r.Machine, r.clock))); err != nil {
			r.t.Fatal(err)
		}
		r.pass(0)
		twin.Advance(r.clock)
		if done := before - left(); done > bound {
			r.t.Fatalf("one entry did %d, want at most %d", done, bound)
		}
		if !bytes.Equal(snapshotOf(r.t, r.Machine, r.clock), snapshotOf(r.t, twin, r.clock)) {
			r.t.Fatal("a restored member went another way")
		}
		checkInvariants(r.t, r.Machine)
	}
	if left() != 0 {
		r.t.Fatalf("%d are left", left())
	}
}

func leased(op wire.Op, term time.Duration) wire.Op {
	op.Lease, op.Term = leasing.ID{7}, term
	return op
}

func TestDeletingASpaceVisitsNoTuple(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(leased(writeOp(jobs(0, many)...), leasing.Forever))
	claim := wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: r.newID(), Term: time.Minute}
	p.do(claim)
	p.do(where(takeOp(wire.IfExists), "n=0"))
	old := r.spaces["s"].stored

	p.do(wire.Op{Kind: wire.Delete, Space: "s"})
	if old.Len() != many || r.used() != 0 || r.visible("s") != 0 {
		t.Errorf("%d tuples were visited, and %d bytes are left", many-old.Len(), r.used())
	}
	if got := p.listen(); len(got) != 1 || !errors.Is(got[0].Err(), wire.ErrNoMatch) {
		t.Errorf("the taker that waited for the claimed tuple got %+v", got)
	}
	p.do(writeOp(job(1)))
	p.do(wire.Op{Kind: wire.Release, Lease: claim.Lease})
	renewal := r.apply(Command[*batch]{Renew: []leasing.Lease{{ID: leasing.ID{7}, Term: time.Hour}}})
	if r.visible("s") != 1 || renewal.Terms[0] != 0 {
		t.Errorf("the space holds %d tuples, and a deleted one was renewed for %v", r.visible("s"), renewal.Terms[0])
	}
	r.drain(maxTidied, r.tupleLeases.Len)
}

func TestLeasesThatEndTogetherTakeTurns(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(leased(writeOp(jobs(0, many)...), time.Second))
	r.clock += time.Second
	r.drain(maxTidied, r.tupleLeases.Len)

	p.do(writeOp(jobs(0, 3*maxEnded)...))
	for _, made := range jobs(0, 3*maxEnded) {
		n, _ := made.Get("n")
		p.do(where(wire.Op{Kind: wire.Claim, Space: "s", Lease: r.newID(), Term: time.Second}, "n="+n.String()))
	}
	// The last lease to have its turn is that of a waiter, which must get nothing meanwhile.
	p.do(wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Wait: wire.Block, Lease: r.newID(), Term: time.Second})
	r.lead()
	r.clock += time.Second
	r.drain(maxEnded, func() int { return r.spaces["s"].holds[claimed] })
	if got := p.listen(); len(got) != 1 || !errors.Is(got[0].Err(), wire.ErrAgain) {
		t.Errorf("the waiter got %+v", got)
	}
}

func TestALargeCommitIsAppliedInPartsAndSeenAtOnce(t *testing.T) {
	r := newRig(t)
	p := r.open()
	id := uuid.UUID{5}
	ref := p.do(wire.Op{Kind: wire.Begin, Txn: id, Lease: r.newID(), Term: time.Minute}).More().Ref
	write := writeOp(jobs(0, many)...)
	write.Txn = id
	p.do(write)
	last := where(takeOp(wire.Block), "n>6000")
	p.do(last)
	r.lead()
	w := r.works[id]

	if err := p.do(wire.Op{Kind: wire.Commit, Ref: &ref}).Err(); err != nil || len(w.stored) != many-maxTidied {
		t.Fatalf("the commit left %d of %d tuples for later: %v", len(w.stored), many, err)
	}
	// Neither may see that only the first part has arrived.
	p.do(writeOp(job(9999)))
	if reply := p.do(where(takeOp(wire.NoWait), "n=5000")); !reply.Pending || len(p.listen()) > 0 {
		t.Fatalf("a part of the commit was seen: %+v", reply)
	}
	r.drain(maxTidied, func() int { return len(w.stored) })
	r.lead()
	got := map[tuple.Tuple]bool{}
	for _, reply := range p.listen() {
		got[reply.Tuples[0]] = true
	}
	if !got[job(6001)] || !got[job(5000)] {
		t.Errorf("the takers got %v", got)
	}
}

func TestALargeMailboxIsDisownedInParts(t *testing.T) {
	r := newRig(t)
	p, box := r.open(), wire.MailboxPrefix+"m"
	p.do(wire.Op{Kind: wire.Create, Space: box, Max: 2 * many, Lease: r.newID(), Term: time.Hour})
	p.do(wire.Op{Kind: wire.Attach, Space: box, Name: "x", Source: &wire.Source{Space: "s", Templates: anything}})
	p.do(writeOp(jobs(0, many)...))
	p.do(wire.Op{Kind: wire.Write, Space: box, Tuples: jobs(-1, 1)})
	p.do(wire.Op{Kind: wire.Disown, Space: box, Name: "x"})
	if left := r.spaces[box].stored.Len(); left != many+1-maxTidied {
		t.Errorf("%d messages are left after one entry", left)
	}
	p.do(wire.Op{Kind: wire.Take, Space: box, Templates: anything})
	r.drain(maxTidied, func() int { return r.spaces[box].stored.Len() - 1 })
	r.lead()
	if got := p.listen(); len(got) != 1 || got[0].Tuples[0] != job(-1) {
		t.Errorf("the reader got %+v", got)
	}
}

func TestOneEntryHandsOutOnlySoMany(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(jobs(0, 20_000)...))
	takes := make([]wire.Op, 20)
	for i := range takes {
		takes[i] = takeOp(wire.NoWait)
		takes[i].Max = 1000
	}
	p.send(p.batchOf(takes...))
	if n := r.spaces["s"].holds[taken]; n > maxHanded+1000 {
		t.Errorf("one entry handed out %d tuples", n)
	}
	if r.lead(); r.visible("s") != 0 {
		t.Errorf("%d tuples were never handed out", r.visible("s"))
	}
}

func TestNobodyGetsATupleWhoseLeaseIsOver(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(leased(writeOp(jobs(0, many)...), time.Second))
	p.do(writeOp(job(-1)))
	renewed := leasing.Lease{ID: wire.TupleLease(leasing.ID{7}, many-2), Term: time.Hour}
	r.apply(Command[*batch]{Renew: []leasing.Lease{renewed}})
	claim := wire.Op{Kind: wire.Claim, Space: "s", Lease: r.newID(), Term: time.Second, Max: 1}
	p.do(where(claim, fmt.Sprint("n=", many-1)))
	r.lead()

	r.pass(time.Second)
	if r.tupleLeases.Len() < maxTidied || r.visible("s") != 2 || r.visible("s.failed") != 0 {
		t.Fatalf("%d leases are left, %d tuples are counted, and %d have failed", r.tupleLeases.Len(), r.visible("s"), r.visible("s.failed"))
	}
	if reply := p.do(where(takeOp(wire.NoWait), fmt.Sprint("n=", many-3))); !errors.Is(reply.Err(), wire.ErrNoMatch) {
		t.Errorf("a take got %+v", reply)
	}
	if reply := p.do(takeOp(wire.NoWait)); len(reply.Tuples) != 1 || reply.Tuples[0] != job(many-2) {
		t.Errorf("a take of the oldest got %+v", reply)
	}
	r.drain(maxTidied, func() int { return r.tupleLeases.Len() - 1 })
}

func TestGraceIsGivenInParts(t *testing.T) {
	const locks = 3 * maxEnded
	r := newRig(t)
	p := r.open()
	var last leasing.ID
	for i := range locks {
		last = r.newID()
		p.do(wire.Op{Kind: wire.Lock, Name: fmt.Sprint(i), Lease: last, Term: time.Second})
	}
	ungraced := func() (n int) {
		for l := range r.held.Unordered(r.clock) {
			if l.State.Remaining <= 0 {
				n++
			}
		}
		return n
	}
	r.clock += 2 * time.Second
	if r.Resume(r.clock); ungraced() != locks {
		t.Fatalf("the failover visited %d leases", locks-ungraced())
	}
	if r.LocksOf(last) == nil {
		t.Error("a lock was lost before its turn")
	}
	r.drain(maxEnded, ungraced)

	// Grace is given once, however often the leader changes.
	r.pass(time.Second - 1)
	if r.Resume(r.clock); len(r.locks) != locks {
		t.Fatalf("%d locks lasted through their grace, want %d", len(r.locks), locks)
	}
	r.clock++
	r.drain(maxEnded, func() int { return len(r.locks) })
}
