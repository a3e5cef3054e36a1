package machine

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

func jobs(from, count int) (made []tuple.Tuple) {
	for n := range count {
		made = append(made, job(from+n))
	}
	return made
}

func where(op wire.Op, conditions ...string) wire.Op {
	op.Templates = []tuple.Template{tuple.Where(conditions...)}
	return op
}

// findings does the leader's part of every search, and logs nothing.
func (r *rig) findings() (all []*Findings) {
	for _, round := range slices.Sorted(maps.Keys(r.Searches())) {
		all = append(all, r.Search(r.t.Context(), round))
	}
	return all
}

// lead logs entries until no search or chore is left.
func (r *rig) lead() {
	for len(r.searches) > 0 || r.Deadline() <= r.clock {
		if r.pass(0); len(r.unsettled) == 0 {
			for _, f := range r.findings() {
				r.apply(Command[*batch]{Found: f})
			}
		}
	}
}

func TestALongSearchLeavesTheLog(t *testing.T) {
	for _, condition := range []string{"n<100", "n~^.$"} {
		r := newRig(t)
		p := r.open()
		p.do(writeOp(append(jobs(100, 5000), job(1), job(2))...))
		for range 64 {
			if reply := p.do(where(takeOp(wire.NoWait), condition)); !reply.Pending {
				t.Fatalf("%s: one entry searched 5000 tuples, and gave %+v", condition, reply)
			}
		}
		if r.effort.gaveUp != 1 || len(r.searches) != 1 {
			t.Errorf("%s: 64 callers looked %d times, and have %d searches; want one for all", condition, r.effort.gaveUp, len(r.searches))
		}
		r.lead()
		replies := p.listen()
		if len(replies) != 64 || replies[0].Tuples[0] != job(1) || replies[1].Tuples[0] != job(2) || !errors.Is(replies[2].Err(), wire.ErrNoMatch) {
			t.Errorf("%s: got %+v", condition, replies)
		}
	}
}

func TestAWaiterIsServedWithoutASearch(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(jobs(100, 5000)...))
	p.do(where(takeOp(wire.Block), "n<100"))
	r.lead()
	r.pass(0)
	p.do(writeOp(job(7)))
	if got := p.listen(); len(got) != 1 || got[0].Tuples[0] != job(7) || r.effort.gaveUp > 0 {
		t.Errorf("got %+v, after %d searches", got, r.effort.gaveUp)
	}
}

// Whatever happens between a search and the logging of its findings, a claim gets
// the oldest match, and is told that there is none only if that is so.
func TestStaleFindingsKeepOldestFirst(t *testing.T) {
	served, refused := 0, 0
	for seed := range uint64(20) {
		random, r := rand.New(rand.NewPCG(seed, 2)), newRig(t)
		p := r.open()
		p.do(writeOp(bulky(0)))
		var claims []leasing.ID
		var found []*Findings
		asked := map[uint64]wire.Op{}
		for range 300 {
			r.pass(0)
			switch random.IntN(8) {
			case 0, 1:
				p.do(writeOp(job(1 + random.IntN(4))))
			case 2, 3:
				op := where(wire.Op{Kind: wire.Claim, Space: "s", Lease: r.newID(), Term: time.Minute}, pick(random, "n~[12]", "n~[234]", "n=2"))
				op.Wait, claims = pick(random, wire.NoWait, wire.IfExists, wire.Block), append(claims, op.Lease)
				asked[p.do(op).ID] = op
			case 4:
				id := pick(random, append(claims, leasing.ID{1})...)
				p.do(pick(random, wire.Op{Kind: wire.Release, Lease: id}, wire.Op{Kind: wire.Write, Space: "s", Claim: id}))
			case 5:
				found = append(found, r.findings()...)
			default:
				for _, f := range found {
					r.apply(Command[*batch]{Found: f})
					for _, reply := range p.listen() {
						op := asked[reply.ID]
						want := wantedBy(&op, nil)
						if h, _, ok := r.held.Get(op.Lease, r.clock); ok {
							want.through, served = h.(*claim).stored.serial, served+1
						} else if refused++; op.Wait == wire.IfExists {
							want = want.mayReturn(nil)
						}
						if missed := r.spaces["s"].find(want).stored; missed != nil {
							t.Fatalf("seed %d: %v got %+v, and missed %v", seed, op.Templates, reply, missed[0].tuple)
						}
					}
				}
				found = nil
			}
			p.listen()
			checkInvariants(t, r.Machine)
		}
		r.lead()
		checkInvariants(t, r.Machine)
	}
	if served < 100 || refused < 20 {
		t.Errorf("findings served only %d claims and refused %d", served, refused)
	}
}

// interrupt runs a query, and change while the query is between two slices.
func (r *rig) interrupt(op wire.Op, change func()) wire.Reply {
	r.t.Helper()
	for range cap(r.scanning) {
		r.scanning <- struct{}{}
	}
	done := make(chan wire.Reply, 1)
	go func() {
		reply, err := r.Query(r.t.Context(), &op)
		if err != nil {
			reply = wire.Failed(err)
		}
		done <- reply
	}()
	for range 2 { // The first slice is then behind it.
		synctest.Wait()
		<-r.scanning
		r.scanning <- struct{}{}
	}
	if synctest.Wait(); len(done) > 0 {
		r.t.Fatal("the query never made way for the log")
	}
	change()
	for range cap(r.scanning) {
		<-r.scanning
	}
	return <-done
}

func TestQueriesMakeWayAndStillSeeOneInstant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		p := r.open()
		p.do(writeOp(slices.Concat(jobs(1, 1), jobs(100, 3000), jobs(2, 1))...))
		claim := func(condition string) leasing.ID {
			op := where(wire.Op{Kind: wire.Claim, Space: "s", Lease: r.newID(), Term: time.Minute}, condition)
			p.do(op)
			return op.Lease
		}
		first := claim("n=1")
		var last leasing.ID
		// At every instant one of the two is there, but never where the scan is.
		read := r.interrupt(where(wire.Op{Kind: wire.Read, Space: "s"}, "n~^.$"), func() {
			p.do(wire.Op{Kind: wire.Release, Lease: first})
			last = claim("n=2")
		})
		if !slices.Equal(read.Tuples, jobs(1, 1)) {
			t.Errorf("read %+v, want the tuple that came back", read)
		}
		count := r.interrupt(where(wire.Op{Kind: wire.Count, Space: "s"}, "n~^[12]$"), func() {
			claim("n=1")
			p.do(wire.Op{Kind: wire.Release, Lease: last})
		})
		if count.Number != 1 {
			t.Errorf("counted %+v, want 1", count)
		}
		page := r.interrupt(where(wire.Op{Kind: wire.Scan, Space: "s", Max: 9}, "n~^[0-9]$"), func() {
			p.do(wire.Op{Kind: wire.Delete, Space: "s"})
		})
		if len(page.Tuples) > 0 || page.Failure != nil {
			t.Errorf("listed %+v in a deleted space", page)
		}
	})
}

func TestAScanIsNotRepeated(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(append(jobs(100, 3000), job(1))...))
	read := where(wire.Op{Kind: wire.Read, Space: "s"}, "n~^.$")
	for n := 1; n <= 2; n++ {
		if reply, err := r.Query(t.Context(), &read); err != nil || reply.Tuples[0] != job(n) {
			t.Fatalf("read %+v, %v; want job %d", reply, err, n)
		}
		p.do(where(takeOp(wire.NoWait), "n=1"))
		p.do(writeOp(job(2)))
		// From here on, a scan that tested the old tuples again would find these.
		for st := range r.spaces["s"].stored.Candidates(nil) {
			if st.ref > leastSteps && st.ref <= 3000 {
				st.tuple = job(0)
			}
		}
	}
}

func TestALoggedListingMovesOnInShortPages(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(slices.Concat([]tuple.Tuple{bulky(1)}, jobs(100, 3000), jobs(2, 1))...))
	op, pages := where(wire.Op{Kind: wire.Scan, Space: "s", Max: 9}, "n~^.$"), 0
	var got []tuple.Tuple
	for ; pages == 0 || op.After != 0; pages++ {
		r.pass(0)
		page := p.do(op)
		got, op.After, op.Through = append(got, page.Tuples...), page.Number, page.More().Through
	}
	if !slices.Equal(got, []tuple.Tuple{bulky(1), job(2)}) || pages < 3000*testSteps/mostSteps {
		t.Errorf("got %d tuples in %d pages", len(got), pages)
	}
}

func TestTheIndexCountsAgainstTheCap(t *testing.T) {
	wide := tuple.Fields{}
	for i := range 1000 {
		wide[string(rune(0x100+i))] = i
	}
	r, one := newRig(t), tuple.Must("Wide", wide)
	r.limits.Bytes = int64(2 * (one.Size() + overhead))
	p := r.open()
	if err := p.do(writeOp(one)).Err(); !errors.Is(err, tuple.ErrLimit) {
		t.Errorf("a tuple whose terms do not fit: %v", err)
	}

	r.limits.Bytes = 1 << 20
	p.do(writeOp(jobs(100, 3000)...))
	p.do(where(takeOp(wire.NoWait), "n<100"))
	if r.lead(); r.orderBytes.Load() == 0 {
		t.Fatal("no ordered index was counted")
	}
	for p.do(writeOp(jobs(100, 50)...)).Err() == nil {
		if total := r.used() + int(r.orderBytes.Load()); total > r.limits.bytes() {
			t.Fatalf("the store holds %d bytes", total)
		}
	}
	if free := r.limits.bytes() - r.used(); free > 50*200 {
		t.Errorf("a write was refused with %d bytes free", free)
	}
}

func TestAScanPassesHeldTuplesOnceAndFindsThoseThatReturn(t *testing.T) {
	const count = 3 * mostSteps
	r := newRig(t)
	p := r.open()
	p.do(writeOp(jobs(0, count)...))
	claim := wire.Op{Kind: wire.Claim, Space: "s", Lease: r.newID(), Term: time.Minute}
	p.do(where(claim, "n=4"))
	ref := p.do(wire.Op{Kind: wire.Begin, Txn: uuid.UUID{1}, Lease: r.newID(), Term: time.Minute}).More().Ref
	take := func(txn uuid.UUID, most int) []tuple.Tuple {
		op := where(takeOp(wire.NoWait), "n~[02468]$")
		op.Txn, op.Max = txn, most
		r.pass(0)
		reply := p.do(op)
		if r.lead(); reply.Pending {
			reply = p.listen()[0]
		}
		return reply.Tuples
	}
	for taken := 0; taken < 10_000; {
		taken += len(take(ref.ID, min(1000, 10_000-taken)))
	}
	sp := r.spaces["s"]
	if mark := sp.bookmarks.get(bookmarkKey(tuple.Where("n~[02468]$"))); mark.held-mark.unmatched < 18_000 {
		t.Errorf("the next scan would start at %+v", mark)
	}
	behind := func() tuple.Tuple {
		op := where(takeOp(wire.NoWait), "n~[02468]$")
		r.mu.RLock()
		defer r.mu.RUnlock()
		return r.newScan(t.Context(), sp).find(wantedBy(&op, nil)).stored[0].tuple
	}
	if got := behind(); got != job(20_002) {
		t.Errorf("behind the transaction's tuples is %v", got)
	}
	if p.do(wire.Op{Kind: wire.Release, Lease: claim.Lease}); behind() != job(4) {
		t.Errorf("after a release the oldest is %v", behind())
	}
	p.do(wire.Op{Kind: wire.Abort, Ref: &ref})
	if r.lead(); behind() != job(0) {
		t.Errorf("after an abort the oldest is %v", behind())
	}
}
