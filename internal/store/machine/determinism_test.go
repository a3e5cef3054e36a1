package machine

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// traffic makes commands of every kind, on so few names that they collide.
type traffic struct {
	*rig
	random *rand.Rand
	peers  []*peer
	leases []leasing.ID
	refs   []wire.Ref
	found  []*Findings // as a leader holds them, while they grow stale
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func recent[T any](r *rand.Rand, from []T) T { return pick(r, from[max(len(from)-4, 0):]...) }

func (g *traffic) lease() leasing.ID {
	g.leases = append(g.leases, g.newID())
	return g.leases[len(g.leases)-1]
}

func (g *traffic) op() wire.Op {
	r := g.random
	ref := recent(r, g.refs)
	op := wire.Op{
		Kind: wire.Kind(1 + r.IntN(int(wire.Disown))), Space: pick(r, "a", "a", "a", "a.failed", "mailbox:m", "mailbox:n"), Name: pick(r, "x", "y"),
		Wait: wire.Wait(r.IntN(3)), Max: r.IntN(3), Level: wire.Level(1 + r.IntN(3)), Ref: &ref,
		Term: time.Duration(1+r.IntN(8)) * time.Second, Txn: pick(r, uuid.Nil, ref.ID), State: pick(r, wire.Committed, wire.Aborted),
		Participant: &wire.Participant{ID: uuid.UUID{9}, CrashCount: uint64(r.IntN(8) / 7)},
	}
	if r.IntN(2) == 0 || op.Kind == wire.Delete && r.IntN(4) > 0 {
		op.Kind = pick(r, wire.Write, wire.Write, wire.Read, wire.Take, wire.Claim)
	}
	if r.IntN(5) == 0 {
		op.Kind = pick(r, wire.Schedule, wire.Schedule, wire.Fail, wire.Fail, wire.WatchRegisters)
	}
	op.Label, op.Delay = pick(r, "", "ann"), pick(r, 0, 300*time.Millisecond, 2*time.Second)
	for range 1 + r.IntN(2) {
		op.Templates = append(op.Templates, pick(r, tuple.Template{}, tuple.Type("Job"), tuple.Where("n=1"), tuple.Where("n>0"), tuple.Where("n~[12]")))
	}
	switch op.Kind {
	case wire.Write, wire.Schedule:
		op.Tuples, op.Lease, op.Term = []tuple.Tuple{job(r.IntN(3)), pick(r, job(r.IntN(3)), bulky(r.IntN(3)))}, g.lease(), pick(r, 0, op.Term)
		if op.Txn == uuid.Nil && r.IntN(2) == 0 {
			value, _ := tuple.ValueOf(pick[any](r, nil, 1, "text"))
			op.Claim = pick(r, leasing.ID{}, recent(r, g.leases))
			op.Registers = []wire.RegisterStep{{Name: op.Name, Set: true, Value: value}}
		}
	case wire.Release, wire.Fail:
		op.Lease = recent(r, g.leases)
	case wire.Claim, wire.Lock:
		op.Lease, op.Txn = g.lease(), uuid.Nil
	case wire.Create:
		op.Space, op.Lease, op.Max, op.Term = pick(r, "mailbox:m", "mailbox:n"), g.lease(), 5, 10*op.Term
	case wire.Attach:
		op.Space = pick(r, "mailbox:m", "mailbox:n")
		op.Source = pick(r, &wire.Source{Space: "a", Templates: op.Templates}, &wire.Source{Items: &catalog.Query{}})
	case wire.Begin:
		op.Lease, op.Txn = g.lease(), uuid.UUID(g.newID())
		g.refs = append(g.refs, wire.Ref{ID: op.Txn, Manager: g.id, Epoch: g.epoch})
	case wire.Enlist:
		ref = wire.Ref{ID: uuid.UUID(g.newID()), Manager: uuid.UUID{2}}
		g.refs = append(g.refs, ref)
	}
	return op
}

// bulky returns a job that a log entry cannot afford to test against a pattern.
func bulky(n int) tuple.Tuple { return job(n).With("pad", strings.Repeat("x", 2*mostSteps)) }

// command returns the next command, and the peer that sends it, if one does.
func (g *traffic) command() (c Command[*batch], from *peer) {
	r := g.random
	p := recent(r, g.peers)
	step := &Outcome{ID: recent(r, g.refs).ID, State: pick(r, wire.Committed, wire.Aborted), Done: pick(r, nil, []uuid.UUID{{9}})}
	switch r.IntN(36) {
	case 30, 31, 32, 33, 34, 35:
		for _, round := range slices.Sorted(maps.Keys(g.Searches())) {
			g.found = append(g.found, g.Search(g.t.Context(), round))
		}
		if c.Found = (&Findings{}); len(g.found) > 0 {
			c.Found = recent(r, g.found)
		}
	case 0:
		c.Renew = []leasing.Lease{{ID: recent(r, g.leases), Term: 3 * time.Second}}
	case 1:
		c.Cancel = []leasing.ID{recent(r, g.leases)}
	case 2:
		c.Detach = &p.id
	case 3:
		c.Prepare = &wire.Notice{Ref: wire.Ref{ID: step.ID}}
		if w := g.works[step.ID]; w != nil {
			c.Prepare.CrashCount = w.serial
		}
	case 4:
		c.Finish = step
	case 5:
		c.Decide = step
	case 6:
		c.Told = step
	case 8:
		c.Relay = &RelayStep{Messages: []tuple.Tuple{job(1)}, Seen: []SeenItem{{uuid.UUID{byte(r.IntN(4))}, r.Uint32N(3)}}}
		for serial := range g.relays {
			c.Relay.Serial = max(c.Relay.Serial, serial)
		}
	case 7:
		from = &peer{rig: g.rig, id: g.newID()}
		g.peers, c.Batch = append(g.peers, from), from.batchOf()
	default:
		if r.IntN(2) == 0 {
			p.listen()
		}
		from, c.Batch = p, p.batchOf(g.op(), g.op())
		if r.IntN(4) == 0 {
			c.Batch.Returns = []uint64{uint64(max(int(p.requests)-2-r.IntN(3), 0))}
		}
		if r.IntN(4) == 0 {
			c.Batch.Ops[0] = wire.Op{Kind: wire.SetAside, ID: c.Batch.Ops[0].ID, After: p.requests - 2, Misfits: []int{0}}
		}
		c.Batch.Close = r.IntN(100) == 0
	}
	return c, from
}

func describe(t *testing.T, r Result) codec.Raw {
	t.Helper()
	failure := ""
	if r.Err != nil {
		failure = r.Err.Error()
	}
	encoded, err := codec.Marshal([]any{r.Answer, r.Terms, r.Ended, r.Vote, failure})
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// A second machine, replaced now and then by one restored from its own snapshot,
// must give the same results and reach the same state.
func TestReplicasAgreeAcrossSnapshots(t *testing.T) {
	for seed := range uint64(12) {
		g := &traffic{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 1)), leases: []leasing.ID{{1}}, refs: []wire.Ref{{ID: uuid.UUID{1}}}}
		g.peers = []*peer{g.open()}
		twin := NewMachine()
		if err := twin.Restore(0, bytes.NewReader(snapshotOf(t, g.Machine, 0))); err != nil {
			t.Fatal(err)
		}
		for i := range 400 {
			g.clock += pick(g.random, 0, 0, 0, 50*time.Millisecond, 600*time.Millisecond)
			event := g.random.IntN(300)
			for _, m := range []*Machine{g.Machine, twin} {
				if event == 0 {
					m.Begin(g.clock, raftlog.Identity{ID: identity.ID, Epoch: uint64(i+1) * 10_000})
				} else if event < 5 {
					m.Resume(g.clock)
				}
				m.Advance(g.clock)
			}
			c, from := g.command()
			c.Date = 1e12 + g.clock.Milliseconds() + int64(i*i%7)*1000 + int64(i)*100
			encoded := g.encode(c)
			result := g.Apply(g.clock, encoded)
			if got, want := describe(t, twin.Apply(g.clock, encoded)), describe(t, result); got != want {
				t.Fatalf("seed %d, step %d: results differ:\n%q\n%q", seed, i, got, want)
			}
			if from != nil && result.Err == nil {
				from.next = result.Answer.Next
			}
			checkInvariants(t, g.Machine)
			if i%20 == 19 {
				saved := snapshotOf(t, twin, g.clock)
				if !bytes.Equal(saved, snapshotOf(t, g.Machine, g.clock)) {
					t.Fatalf("seed %d, step %d: states differ", seed, i)
				}
				if err := twin.Restore(g.clock, bytes.NewReader(saved)); err != nil {
					t.Fatal(err)
				}
				checkInvariants(t, twin)
			}
		}
		g.pass(time.Hour)
		if n := len(g.sessions) + len(g.locks) + g.waiting + g.held.Len() + g.tupleLeases.Len() + g.due.Len(); n != 0 {
			t.Fatalf("seed %d: %d leased things outlived their leases", seed, n)
		}
	}
}

// checkInvariants recounts what the machine keeps running totals of, and checks
// that nobody waits for something that is there.
func checkInvariants(t *testing.T, m *Machine) {
	t.Helper()
	size, indexed, waiting := 0, 0, 0
	for name, sp := range m.spaces {
		if sp.box != nil {
			waiting += len(sp.box.subscriptions)
		}
		take := takeOp(wire.NoWait)
		if st := sp.front(&take, nil); st != nil && sp.glance(wantedBy(&take, nil), allowance{steps: leastSteps}).stored[0] != st {
			t.Fatalf("the front of space %s is not what a search finds", name)
		}
		var holds [holdKinds]int
		for st := range sp.stored.Candidates(nil) {
			holds[st.hold]++
			size, indexed = size+st.size(), indexed+indexBytes(int(st.terms))
		}
		for name, r := range sp.registers {
			size += registerSize(name, r.Value)
		}
		if holds != sp.holds || sp.isEmpty() || holds[claimed] != len(sp.claims) || holds[delayed] != sp.delays.Len() {
			t.Fatalf("space %s counts %v, holds %v, and is empty: %v", name, sp.holds, holds, sp.isEmpty())
		}
	}
	for _, s := range m.sessions {
		for _, w := range s.waiters {
			waiting++
			if w.op.Kind == wire.Lock && m.locks[w.op.Name].holder == nil {
				t.Fatalf("a waiter is left at the free lock %s", w.op.Name)
			}
			if w.op.Kind > wire.Claim || w.queue.search != nil {
				continue
			}
			sp := m.spaces[w.op.Space]
			if sp.find(w.queue.wanted()).stored != nil {
				t.Fatalf("%+v waits beside a match", w.op)
			}
			if w.op.Wait == wire.NoWait || w.op.Wait == wire.IfExists && sp.find(w.queue.wanted().mayReturn(w.work)).stored == nil {
				t.Fatalf("%+v waits though no match is locked", w.op)
			}
		}
	}
	if size != m.bytes || indexed != m.indexBytes || waiting != m.waiting {
		t.Fatalf("the machine counts %d bytes and %d waiters, and holds %d and %d", m.bytes, m.waiting, size, waiting)
	}
}

func TestDamagedSnapshotLeavesStateAlone(t *testing.T) {
	r := newRig(t)
	r.open().do(writeOp(job(1), job(2)))
	saved := snapshotOf(t, r.Machine, 0)
	for n := range len(saved) {
		if r.Restore(0, bytes.NewReader(saved[:n])) == nil {
			t.Fatalf("a snapshot cut to %d of %d bytes was accepted", n, len(saved))
		}
	}
	if got := r.visible("s"); got != 2 {
		t.Errorf("%d tuples are left, want 2", got)
	}
}
