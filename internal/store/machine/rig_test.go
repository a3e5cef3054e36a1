package machine

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

var identity = raftlog.Identity{ID: uuid.UUID{1}, Epoch: 1000}

// A rig drives a machine as a log would.
type rig struct {
	*Machine
	t      *testing.T
	clock  time.Duration
	limits Limits
	ids    uint64
}

func newRig(t *testing.T) *rig {
	r := &rig{Machine: NewMachine(), t: t}
	r.Begin(0, identity)
	return r
}

func (r *rig) encode(c Command[*batch]) string {
	c.Limits = r.limits
	encoded, err := codec.Marshal(c)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(encoded)
}

func (r *rig) apply(c Command[*batch]) Result { return r.Apply(r.clock, r.encode(c)) }

func (r *rig) pass(d time.Duration) {
	r.clock += d
	r.Advance(r.clock)
}

func (r *rig) newID() (id leasing.ID) {
	r.ids++
	id[0], id[1], id[2] = 0xff, byte(r.ids>>8), byte(r.ids)
	return id
}

func (r *rig) visible(space string) uint64 {
	r.t.Helper()
	reply, err := r.Query(r.t.Context(), &wire.Op{Kind: wire.Count, Space: space, Templates: anything})
	if err != nil {
		r.t.Fatal(err)
	}
	return reply.Number
}

func snapshotOf(t *testing.T, m *Machine, now time.Duration) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := m.Snapshot(now)(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

// A peer is a client's side of a session.
type peer struct {
	*rig
	id          leasing.ID
	next, heard uint64
	requests    uint64
}

func (r *rig) open() *peer {
	p := &peer{rig: r, id: r.newID()}
	p.next = r.apply(Command[*batch]{Batch: &batch{Session: p.id}}).Answer.Next
	return p
}

func (p *peer) batchOf(ops ...wire.Op) *batch {
	for i := range ops {
		p.requests++
		ops[i].ID = p.requests
	}
	return &batch{Session: p.id, Number: p.next, Heard: p.heard, Ops: ops}
}

func (p *peer) send(b *batch) []wire.Reply {
	p.t.Helper()
	result := p.apply(Command[*batch]{Batch: b})
	if result.Err != nil {
		p.t.Fatal(result.Err)
	}
	p.next = result.Answer.Next
	return result.Answer.Replies
}

func (p *peer) do(op wire.Op) wire.Reply { return p.send(p.batchOf(op))[0] }

// listen returns what is new in the outbox.
func (p *peer) listen() []wire.Reply {
	replies, _, _ := p.OutboxAfter(p.id, p.heard)
	p.heard += uint64(len(replies))
	return replies
}

var anything = []tuple.Template{{}}

func job(n int) tuple.Tuple { return tuple.Must("Job", tuple.Fields{"n": n}) }

func writeOp(tuples ...tuple.Tuple) wire.Op {
	return wire.Op{Kind: wire.Write, Space: "s", Tuples: tuples}
}

func takeOp(wait wire.Wait) wire.Op {
	return wire.Op{Kind: wire.Take, Space: "s", Templates: anything, Wait: wait}
}
