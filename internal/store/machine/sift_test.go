package machine

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

func named(n int) tuple.Tuple { return job(n).With("name", fmt.Sprint("x", n)) }

func waitFor(kind wire.Kind, n int) wire.Op {
	return where(wire.Op{Kind: kind, Space: "s", Wait: wire.Block, Level: wire.Written}, fmt.Sprint("name~^x", n, "$"))
}

func (p *peer) addCrowd() {
	for n := range 2 * crowd {
		p.do(waitFor(wire.Take, -1-n))
	}
}

func TestACrowdOfWaitersIsTestedOutsideTheLog(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(waitFor(wire.Take, 1))
	if r.Crowded() {
		t.Error("one waiter is a crowd")
	}
	p.addCrowd()
	b := p.batchOf(writeOp(named(0), named(1)))
	sifted := r.Sift(t.Context(), b.Ops, func() {})
	if !r.Crowded() || len(sifted.Keys) != 1 || len(sifted.Tuples) != 2 {
		t.Fatalf("the sifting is %+v", sifted)
	}
	// Only a machine that tests nobody else can miss the match that is left out.
	sifted.Tuples[1].Queues = nil
	if r.apply(Command[*batch]{Batch: b, Sifted: sifted}); len(p.listen()) > 0 {
		t.Error("the log tested the crowd again")
	}
	if r.pass(wire.SessionTerm); r.Crowded() || r.unindexed != 0 {
		t.Errorf("%d queues are counted after their session", r.unindexed)
	}
}

// Waiters come and go between a sifting and its batch, and within the batch.
func TestAStaleSiftingChangesNoResult(t *testing.T) {
	random, r, plain := rand.New(rand.NewPCG(1, 3)), newRig(t), NewMachine()
	writer, other := r.open(), r.open()
	other.addCrowd()
	if err := plain.Restore(0, bytes.NewReader(snapshotOf(t, r.Machine, 0))); err != nil {
		t.Fatal(err)
	}
	waiting := 0
	ops := func() (ops []wire.Op) {
		for range 4 {
			n := waiting + random.IntN(3)
			ops = append(ops, pick(random, writeOp(named(n), named(n+1)), waitFor(wire.Take, n), waitFor(wire.Read, n), waitFor(wire.Subscribe, n)))
		}
		return ops
	}
	both := func(p *peer, b *batch, sifted *Sifting) {
		plain.Advance(0)
		r.pass(0)
		got := r.apply(Command[*batch]{Batch: b, Sifted: sifted})
		if want := plain.Apply(0, r.encode(Command[*batch]{Batch: b})); describe(t, got) != describe(t, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		p.next = got.Answer.Next
	}
	for ; waiting < 60; waiting++ {
		b := writer.batchOf(ops()...)
		sifted := r.Sift(t.Context(), b.Ops, func() {})
		both(other, other.batchOf(ops()...), nil)
		both(writer, b, sifted)
	}
	if served := len(writer.listen()); served < 20 || !bytes.Equal(snapshotOf(t, r.Machine, 0), snapshotOf(t, plain, 0)) {
		t.Errorf("the states differ, or only %d waiters were served", served)
	}
}
