package machine

import (
	"bytes"
	"errors"
	"testing"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// ahead returns a batch that is made while the last n have no answer.
func (p *peer) ahead(n uint8, ops ...wire.Op) *batch {
	b := p.batchOf(ops...)
	b.Ahead = n
	return b
}

func TestOnlyTakesWhoseAnswersArrivedAreFinal(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(job(1), job(2), job(3)))
	p.send(p.ahead(0, takeOp(wire.NoWait)))
	p.send(p.ahead(1, takeOp(wire.NoWait)))
	p.send(p.ahead(2, takeOp(wire.NoWait)))
	if err := r.Restore(0, bytes.NewReader(snapshotOf(t, r.Machine, 0))); err != nil {
		t.Fatal(err)
	}
	p.send(p.ahead(2))
	r.pass(2 * wire.SessionTerm)
	if got := r.open().do(takeOp(wire.NoWait)).Tuples; len(got) != 1 || got[0] != job(2) || r.visible("s") != 1 {
		t.Errorf("%v came back first, and %d more; want jobs 2 and 3", got, r.visible("s"))
	}
}

func TestASessionKeepsNoMoreAnswersThanItsWindow(t *testing.T) {
	r := newRig(t)
	p := r.open()
	for n := range uint8(wire.MaxWindow) {
		p.send(p.ahead(n))
	}
	if err := r.apply(Command[*batch]{Batch: p.ahead(wire.MaxWindow)}).Err; !errors.Is(err, fault.ErrLimit) {
		t.Errorf("a batch past the window gave %v", err)
	}
	if p.send(p.ahead(0)); len(r.sessions[p.id].earlier) != 0 {
		t.Errorf("%d confirmed answers are kept", len(r.sessions[p.id].earlier))
	}
	if err := r.apply(Command[*batch]{Batch: p.ahead(2)}).Err; !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a batch that awaits a confirmed answer gave %v", err)
	}
}

func TestBatchesOfAnEndedSessionDoNotRunInOneThatALateOpeningMade(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.pass(2 * wire.SessionTerm)
	r.apply(Command[*batch]{Batch: &batch{Session: p.id}})
	for n := range uint8(wire.MaxWindow) {
		b := p.ahead(n, writeOp(job(1)))
		b.Number += uint64(n)
		if err := r.apply(Command[*batch]{Batch: b}).Err; !errors.Is(err, wire.ErrNoSession) {
			t.Fatalf("the batch that was %d ahead gave %v", n, err)
		}
	}
}

func TestVersion1PassesOverAhead(t *testing.T) {
	var states [2][]byte
	for n := range uint8(2) {
		r := newRig(t)
		r.version = wire.Version1
		p := r.open()
		p.send(p.batchOf(writeOp(job(1)), takeOp(wire.NoWait)))
		p.send(p.ahead(n))
		states[n] = snapshotOf(t, r.Machine, 0)
	}
	if !bytes.Equal(states[0], states[1]) {
		t.Error("a field that the first release does not know changed the state")
	}
}
