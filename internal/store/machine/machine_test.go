package machine

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func TestRepeatedBatchRunsOnce(t *testing.T) {
	r := newRig(t)
	p := r.open()
	b := p.batchOf(writeOp(job(1), job(2)), takeOp(wire.NoWait))
	first, second := p.send(b), p.send(b)
	if !reflect.DeepEqual(first, second) || first[1].Tuples[0] != job(1) || r.visible("s") != 1 {
		t.Fatalf("replies %v and %v, with %d tuples left", first, second, r.visible("s"))
	}

	p.send(p.batchOf())
	if err := r.apply(Command[*batch]{Batch: b}).Err; !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("an old batch gave %v", err)
	}
	r.pass(wire.SessionTerm)
	if err := r.apply(Command[*batch]{Batch: b}).Err; !errors.Is(err, wire.ErrNoSession) {
		t.Errorf("a batch after the session's end gave %v", err)
	}
	r.apply(Command[*batch]{Batch: &batch{Session: p.id}})
	if err := r.apply(Command[*batch]{Batch: b}).Err; err == nil || r.visible("s") != 1 {
		t.Errorf("a late opening let an old batch run: %v", err)
	}
}

func TestTakeIsFinalOnlyWithItsReceipt(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*peer)
		left uint64
	}{
		"silence":        {func(*peer) {}, 1},
		"not yet heard":  {func(p *peer) { p.send(p.batchOf()) }, 1},
		"heard":          {func(p *peer) { p.listen(); p.send(p.batchOf()) }, 0},
		"heard too late": {func(p *peer) { p.listen(); b := p.batchOf(); b.Returns = []uint64{1}; p.send(b) }, 1},
	} {
		r := newRig(t)
		taker := r.open()
		taker.do(takeOp(wire.Block))
		r.open().do(writeOp(job(1)))
		if r.visible("s") != 0 {
			t.Errorf("%s: the tuple was not handed over", name)
		}
		test.then(taker)
		if r.pass(wire.SessionTerm); r.visible("s") != test.left {
			t.Errorf("%s: %d tuples are left, want %d", name, r.visible("s"), test.left)
		}
	}
}

func TestLockSkipsWaiterWhoseLeaseEndsInTheSameStep(t *testing.T) {
	r := newRig(t)
	lock := func(p *peer, term time.Duration) {
		p.do(wire.Op{Kind: wire.Lock, Name: "l", Lease: r.newID(), Term: term, Wait: wire.Block})
	}
	holder, late, next := r.open(), r.open(), r.open()
	lock(holder, time.Second)
	lock(late, 2*time.Second)
	lock(next, 5*time.Second)
	r.pass(3 * time.Second)
	if got := late.listen(); len(got) != 1 || !errors.Is(got[0].Err(), wire.ErrAgain) {
		t.Errorf("the waiter whose lease ended was told %+v", got)
	}
	if got := next.listen(); len(got) != 1 || got[0].Number != identity.Epoch+2 {
		t.Errorf("the next waiter was told %+v", got)
	}
}

func TestGraceComesOncePerRenewal(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(job(1)))
	p.do(wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: r.newID(), Term: 4 * time.Second})
	r.pass(3 * time.Second)
	r.Resume(r.clock)
	if r.pass(3 * time.Second); r.visible("s") != 0 {
		t.Error("the claim got no grace")
	}
	r.Resume(r.clock)
	if r.pass(time.Second); r.visible("s") != 1 {
		t.Error("a second failover kept a dead worker's claim")
	}
}

func TestNewEpochVoidsHoldersAndKeepsTuples(t *testing.T) {
	r := newRig(t)
	p := r.open()
	ref := wire.Ref{ID: uuid.New(), Manager: identity.ID, Epoch: identity.Epoch}
	inTxn := takeOp(wire.NoWait)
	inTxn.Txn = ref.ID
	p.send(p.batchOf(
		writeOp(job(1), job(2), job(3)),
		wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: r.newID(), Term: time.Hour},
		wire.Op{Kind: wire.Lock, Name: "l", Lease: r.newID(), Term: time.Hour},
		wire.Op{Kind: wire.Begin, Txn: ref.ID, Lease: r.newID(), Term: time.Hour},
		inTxn,
	))
	page, _ := r.Query(t.Context(), &wire.Op{Kind: wire.Scan, Space: "s", Templates: anything})

	r.Begin(0, raftlog.Identity{ID: identity.ID, Epoch: 5000})
	token := r.open().do(wire.Op{Kind: wire.Lock, Name: "l", Lease: r.newID(), Term: time.Hour}).Number
	if r.visible("s") != 3 || token <= 5000 {
		t.Errorf("%d tuples and token %d", r.visible("s"), token)
	}
	if _, err := r.Query(t.Context(), &wire.Op{Kind: wire.Status, Ref: &ref}); !errors.Is(err, wire.ErrInDoubt) {
		t.Errorf("a transaction of the old epoch gave %v", err)
	}
	_, err := r.Query(t.Context(), &wire.Op{Kind: wire.Scan, Space: "s", Templates: anything, After: page.Number, Through: page.Rest.Through})
	if !errors.Is(err, wire.ErrCursor) {
		t.Errorf("a cursor of the old epoch gave %v", err)
	}
}

func TestWriteWithRegistersIsAllOrNothing(t *testing.T) {
	r := newRig(t)
	p := r.open()
	one, _ := tuple.ValueOf(1)
	guarded := writeOp(job(1))
	guarded.Registers = []wire.RegisterStep{{Name: "cursor", Set: true, Value: one}, {Name: "exists", IfSet: true}}
	if err := p.do(guarded).Err(); !errors.Is(err, wire.ErrConflict) || r.bytes != 0 {
		t.Fatalf("a failed test gave %v and stored %d bytes", err, r.bytes)
	}
	p.do(wire.Op{Kind: wire.Write, Space: "s", Registers: []wire.RegisterStep{{Name: "exists", Set: true, Value: one}}})
	if err := p.do(guarded).Err(); err != nil || r.visible("s") != 1 || r.spaces["s"].registers["cursor"].Value != one {
		t.Fatalf("a test that passed gave %v", err)
	}
}

func TestLimitsAreNamed(t *testing.T) {
	r := newRig(t)
	r.limits = Limits{Bytes: 200, Waiters: 1, Leases: 1}
	p := r.open()
	replies := p.send(p.batchOf(
		takeOp(wire.Block), takeOp(wire.Block), writeOp(job(1), job(2)),
		wire.Op{Kind: wire.Lock, Name: "l", Lease: r.newID(), Term: time.Second},
	))
	for i, name := range []string{"store waiters", "stored bytes", "store leases"} {
		if err := replies[i+1].Err(); !errors.Is(err, fault.ErrLimit) || !strings.Contains(err.Error(), name) {
			t.Errorf("want the limit %q, got %v", name, err)
		}
	}
	if r.bytes != 0 {
		t.Errorf("a refused write stored %d bytes", r.bytes)
	}
}

func TestLargeRepliesFitInFrames(t *testing.T) {
	r := newRig(t)
	p := r.open()
	big := tuple.Must("Big", tuple.Fields{"data": make([]byte, tuple.MaxSize-64)})
	var takes []wire.Op
	for range 6 {
		p.do(writeOp(big))
		takes = append(takes, takeOp(wire.NoWait))
	}
	got := 0
	for replies := p.send(p.batchOf(takes...)); len(replies) > 0; replies = p.listen() {
		size := 0
		for _, reply := range replies {
			size, got = size+reply.Size(), got+len(reply.Tuples)
		}
		if size > remote.MaxFrameSize {
			t.Errorf("%d bytes in one frame", size)
		}
	}
	if p.send(p.batchOf()); got != 6 || r.bytes != 0 {
		t.Errorf("got %d tuples, and %d bytes are left", got, r.bytes)
	}
}

func TestSubscriberThatFallsBehindIsToldOnce(t *testing.T) {
	r := newRig(t)
	p, writer := r.open(), r.open()
	p.do(wire.Op{Kind: wire.Subscribe, Space: "s", Templates: anything, Level: wire.Written})
	big := tuple.Must("Big", tuple.Fields{"data": make([]byte, tuple.MaxSize-16)})
	for range 20 {
		writer.do(writeOp(big))
	}
	outbox := r.sessions[p.id].outbox
	if last := outbox[len(outbox)-1]; len(outbox) != 17 || !last.Event || last.Tuples != nil {
		t.Errorf("the outbox has %d replies, and the last has %d tuples", len(outbox), len(last.Tuples))
	}
}

func FuzzApply(f *testing.F) {
	seeds := &rig{}
	p := &peer{rig: seeds, id: leasing.ID{0xff, 0, 1}, next: identity.Epoch + 2}
	f.Add(seeds.encode(Command[*batch]{Batch: p.batchOf(writeOp(job(1)), takeOp(wire.Block), takeOp(wire.Block))}))
	for kind := range wire.Disown + 1 {
		op := wire.Op{Kind: kind, Space: "s", Name: "n", Templates: anything, Lease: leasing.ID{7}, Term: time.Second, Ref: &wire.Ref{ID: uuid.UUID{3}}}
		f.Add(seeds.encode(Command[*batch]{Batch: p.batchOf(op, op)}))
	}
	f.Fuzz(func(t *testing.T, encoded string) {
		r := newRig(t)
		r.open()
		r.Apply(0, encoded)
		checkInvariants(t, r.Machine)
		snapshotOf(t, r.Machine, 0)
		r.pass(time.Hour)
	})
}

func TestExpiryNeedsNoEarlierCommandToFindRoom(t *testing.T) {
	r := newRig(t)
	p, box := r.open(), wire.MailboxPrefix+"alarms"
	source := &wire.Source{Space: "s" + wire.FailedSuffix, Templates: anything}
	p.send(p.batchOf(
		wire.Op{Kind: wire.Create, Space: box, Lease: r.newID(), Term: leasing.Forever, Max: 10},
		wire.Op{Kind: wire.Attach, Space: box, Name: "failures", Source: source},
		writeOp(job(1)),
		wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Lease: r.newID(), Term: time.Second, Max: 1},
	))

	restarted := NewMachine()
	if err := restarted.Restore(0, bytes.NewReader(snapshotOf(t, r.Machine, 0))); err != nil {
		t.Fatal(err)
	}
	restarted.Advance(2 * time.Second)
	reply, err := restarted.Query(t.Context(), &wire.Op{Kind: wire.Read, Space: box, Templates: anything})
	if err != nil || !reply.Tuples[0].Is("Job") {
		t.Errorf("the mailbox holds %v, %v; want the job that failed", reply.Tuples, err)
	}
}
