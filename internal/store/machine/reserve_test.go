package machine

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// wanting spells each want as the letters that name its candidates.
func wanting(letters ...string) *wire.LockRequest {
	request := new(wire.LockRequest)
	for _, candidates := range letters {
		want := wire.Want{Text: candidates}
		for _, letter := range []byte(candidates) {
			want.Candidates = append(want.Candidates, wire.Device{ID: uuid.UUID{letter}, Name: string(letter)})
		}
		request.Wants = append(request.Wants, want)
	}
	return request
}

func (p *peer) reserve(letters ...string) leasing.ID {
	p.t.Helper()
	lease := p.newID()
	if err := p.do(wire.Op{Kind: wire.Reserve, Lease: lease, Term: time.Hour, Wait: wire.Block, Locks: wanting(letters...)}).Err(); err != nil {
		p.t.Fatal(err)
	}
	return lease
}

func (p *peer) free(lease leasing.ID) { p.do(wire.Op{Kind: wire.Release, Lease: lease}) }

func (r *rig) devicesOf(lease leasing.ID) (letters string) {
	if h := r.holderUnder(lease); h != nil {
		for _, device := range h.Devices {
			letters += device.Name
		}
	}
	return letters
}

func (r *rig) has(lease leasing.ID, letters string) {
	r.t.Helper()
	if got := r.devicesOf(lease); got != letters {
		r.t.Fatalf("the reservation has %q, want %q", got, letters)
	}
}

func TestWhoGetsWhichDevice(t *testing.T) {
	for name, c := range map[string]struct{ asks, gets string }{
		"any free match":                             {"ab ab ab", "a b -"},
		"another kind is not held up":                {"a a b", "a - b"},
		"two of a kind":                              {"abc+abc abc+abc", "ab -"},
		"a wide want leaves a narrow one room":       {"ab+a", "ba"},
		"a part is kept for an earlier waiter":       {"x a+x a", "x - -"},
		"but only as much as it needs":               {"x ab+x ab ab", "x - b -"},
		"and it makes way if another will do":        {"x ab+x a", "x - a"},
		"an impossible waiter keeps nothing":         {"a+ a+a a", "- - a"},
		"opposite orders do not wait for each other": {"a+b b+a", "ab -"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newRig(t).open()
			var got []string
			for _, ask := range strings.Fields(c.asks) {
				got = append(got, cmp.Or(p.devicesOf(p.reserve(strings.Split(ask, "+")...)), "-"))
			}
			if strings.Join(got, " ") != c.gets {
				t.Errorf("%s got %v, want %s", c.asks, got, c.gets)
			}
		})
	}
}

func TestAWaiterKeepsItsPlace(t *testing.T) {
	p := newRig(t).open()
	holder, first, second := p.reserve("a"), p.reserve("a"), p.reserve("a")
	ticket := p.place(&wire.Op{Lease: first}).More().Through
	p.apply(Command[*batch]{Detach: &p.id})
	p.has(second, "")
	second = p.reserve("a")
	p.do(wire.Op{Kind: wire.Reserve, Lease: first, Term: time.Hour, Wait: wire.Block, After: ticket, Locks: wanting("a")})
	p.do(wire.Op{Kind: wire.Amend, Lease: first, Locks: wanting("")})
	p.do(wire.Op{Kind: wire.Amend, Lease: first, Locks: wanting("a")})
	if place := p.place(&wire.Op{Lease: second}); place.Number != 2 || place.Rest.Label != "a is held by another" {
		t.Errorf("the second is at %d: %s", place.Number, place.Rest.Label)
	}
	p.pass(catchUpTime)
	p.free(holder)
	p.has(first, "a")
	p.do(wire.Op{Kind: wire.Amend, Lease: second, Locks: wanting("ab")})
	p.has(second, "b")
}

func TestANewDeviceGoesToTheFirstWaiterAndNotTheQuickest(t *testing.T) {
	p := newRig(t).open()
	other, first, second := p.reserve(""), p.reserve(""), p.reserve("")
	p.do(wire.Op{Kind: wire.Amend, Lease: second, Locks: wanting("a")})
	p.has(p.reserve("a"), "")
	p.pass(catchUpTime / 2)
	p.do(wire.Op{Kind: wire.Amend, Lease: first, Locks: wanting("a")})
	if err := p.Restore(p.clock, bytes.NewReader(snapshotOf(t, p.Machine, p.clock))); err != nil {
		t.Fatal(err)
	}
	if wait := p.Deadline() - p.clock; wait != catchUpTime {
		t.Fatalf("the store would look again after %v", wait)
	}
	p.pass(catchUpTime)
	p.has(first, "a")
	p.do(wire.Op{Kind: wire.Amend, Lease: other, Locks: wanting("x")})
	p.has(other, "x")
}

func TestAWaiterDoesNotPassUpADeviceForOneThatIsTooNew(t *testing.T) {
	p := newRig(t).open()
	holder, _, first, second := p.reserve("b"), p.reserve(""), p.reserve("b"), p.reserve("b")
	for _, lease := range []leasing.ID{first, second} {
		p.do(wire.Op{Kind: wire.Amend, Lease: lease, Locks: wanting("ab")})
	}
	p.free(holder)
	p.has(first, "b")
	p.pass(catchUpTime)
	p.has(second, "a")
}

func TestARevokedHolderKeepsTheRestOfItsLease(t *testing.T) {
	p := newRig(t).open()
	holder := p.newID()
	p.do(wire.Op{Kind: wire.Reserve, Lease: holder, Term: 5 * time.Second, Locks: wanting("a", "b")})
	next := p.reserve("b")
	p.do(wire.Op{Kind: wire.Revoke, Name: wire.DeviceLock(uuid.UUID{'a'})})
	p.pass(5*time.Second - 1)
	if terms := p.apply(Command[*batch]{Renew: []leasing.Lease{{ID: holder}}}).Terms; terms[0] != 0 {
		t.Errorf("it was renewed for %v", terms[0])
	}
	if err := p.do(wire.Op{Kind: wire.Book, Lease: holder, Term: time.Hour}).Err(); !errors.Is(err, wire.ErrRevoked) {
		t.Errorf("booking it gave %v", err)
	}
	p.has(next, "")
	p.pass(1)
	p.has(next, "b")
}

func TestALateRenewalDoesNotShortenABooking(t *testing.T) {
	p := newRig(t).open()
	lease := p.reserve("a")
	p.do(wire.Op{Kind: wire.Book, Lease: lease, Term: 2 * time.Hour})
	p.apply(Command[*batch]{Renew: []leasing.Lease{{ID: lease, Term: time.Second}}})
	p.pass(2*time.Hour - 1)
	p.has(lease, "a")
	p.pass(1)
	p.has(lease, "")
}

func (p *peer) book(lease leasing.ID) leasing.ID {
	p.t.Helper()
	if err := p.do(wire.Op{Kind: wire.Book, Lease: lease, Term: 30 * time.Minute}).Err(); err != nil {
		p.t.Fatal(err)
	}
	return lease
}

func TestOnlyAWaiterBehindAnEarlierBookingKeepsNothing(t *testing.T) {
	p := newRig(t).open()
	calibration, both, later := p.reserve("x"), p.reserve("a", "x"), p.reserve("a")
	p.has(later, "")
	p.book(calibration)
	p.has(later, "a")

	p.book(later)
	if err := p.Restore(p.clock, bytes.NewReader(snapshotOf(t, p.Machine, p.clock))); err != nil {
		t.Fatal(err)
	}
	p.free(calibration)
	p.has(p.reserve("x"), "")
	p.free(later)
	p.has(both, "ax")
}

func TestABookingOutlastsItsEpoch(t *testing.T) {
	for _, version := range []wire.Version{wire.Version1, wire.Version2} {
		old := newRig(t).open()
		old.book(old.reserve("a", "b"))
		old.reserve("c")
		old.pass(10 * time.Minute)

		r := newRig(t)
		r.version = version
		r.Delay(old.HeldLocks())
		if err := r.Restore(0, bytes.NewReader(snapshotOf(t, r.Machine, 0))); err != nil {
			t.Fatal(err)
		}
		r.pass(20*time.Minute - 1)
		rows, _ := r.listLocks(&wire.Op{})
		if len(rows) != 2 || version == wire.Version2 && (rows[1].State != wire.LockBooked || rows[1].DeviceName != "b") {
			t.Errorf("version %d has %+v", version, rows)
		}
		if r.pass(1); len(r.locks) > 0 {
			t.Errorf("version %d has locks past the booking's end", version)
		}
	}
}

func TestVersion1KeepsNothingNewAboutALock(t *testing.T) {
	stateAfter := func(request *wire.LockRequest) []byte {
		p := newRig(t).open()
		p.version = wire.Version1
		for range 2 {
			p.do(wire.Op{Kind: wire.Lock, Name: "l", Lease: p.newID(), Term: time.Hour, Wait: wire.Block, Locks: request})
		}
		return snapshotOf(t, p.Machine, 0)
	}
	if !bytes.Equal(stateAfter(nil), stateAfter(&wire.LockRequest{Host: strings.Repeat("h", 1000)})) {
		t.Error("the states differ")
	}
}

// Short jobs keep arriving. A device never has two holders, the first in line is
// served within a bound, and a replica that keeps being restored agrees.
func TestNoReservationStarves(t *testing.T) {
	const longestJob, mostWants = 6, 3
	for seed := range uint64(10) {
		random, p, twin := rand.New(rand.NewPCG(seed, 2)), newRig(t).open(), NewMachine()
		both := func(op wire.Op) {
			if err := twin.Restore(p.clock, bytes.NewReader(snapshotOf(t, p.Machine, p.clock))); err != nil {
				t.Fatal(err)
			}
			p.listen()
			command := p.encode(Command[*batch]{Date: 1e12, Batch: p.batchOf(op)})
			p.next = p.Apply(p.clock, command).Answer.Next
			if twin.Apply(p.clock, command); !bytes.Equal(snapshotOf(t, twin, p.clock), snapshotOf(t, p.Machine, p.clock)) {
				t.Fatalf("seed %d: the states differ after %+v", seed, op)
			}
		}
		ends, first, firstSince, served := map[uint64]int{}, (*waiter)(nil), 0, 0
		for step := range 60 {
			if len(p.reservers) < 5 {
				wants := make([]string, pick(random, 1, 1, 1, 2, mostWants))
				for i := range wants {
					wants[i] = pick(random, "abc", "abc", "xy", "a", "bcx")
				}
				if request := wanting(wants...); canBeMet(request.Wants) {
					both(wire.Op{Kind: wire.Reserve, Lease: p.newID(), Term: time.Hour, Wait: wire.Block, Locks: request})
				}
			}
			holders := map[uint64]*holder{}
			inUse := ""
			for _, saved := range p.held.All(p.clock) {
				if h, ok := saved.Value.(*holder); ok {
					if holders[h.token] = h; strings.ContainsAny(inUse, p.devicesOf(h.lease)) {
						t.Fatalf("seed %d: %s is granted beside %s", seed, p.devicesOf(h.lease), inUse)
					}
					inUse += p.devicesOf(h.lease)
				}
			}
			for _, token := range slices.Sorted(maps.Keys(holders)) {
				switch ends[token] {
				case 0:
					ends[token] = step + 1 + random.IntN(longestJob)
				case step:
					served++
					both(wire.Op{Kind: wire.Release, Lease: holders[token].lease})
				}
			}
			if len(p.reservers) > 0 && p.reservers[0] != first {
				first, firstSince = p.reservers[0], step
			} else if len(p.reservers) > 0 && step-firstSince > mostWants*(longestJob+1) {
				t.Fatalf("seed %d: %+v has been first for %d steps", seed, first.op.Locks.Wants, step-firstSince)
			}
		}
		if served < 10 {
			t.Fatalf("seed %d: only %d were served", seed, served)
		}
	}
}

func BenchmarkHandOverADevice(b *testing.B) {
	line := make([]*waiter, maxReservers)
	for i := range line {
		line[i] = &waiter{op: wire.Op{Locks: wanting("abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")}}
	}
	m := NewMachine()
	for b.Loop() {
		m.assign(line)
	}
}
