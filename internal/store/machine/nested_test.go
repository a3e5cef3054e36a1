package machine

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// reserveWithin asks as a part of the jobs that hold the leases of parents.
func (p *peer) reserveWithin(parents []leasing.ID, letters ...string) (leasing.ID, error) {
	lease, request := p.newID(), wanting(letters...)
	for _, parent := range parents {
		request.Within = append(request.Within, p.holderUnder(parent).token)
	}
	return lease, p.do(wire.Op{Kind: wire.Reserve, Lease: lease, Term: time.Hour, Wait: wire.Block, Locks: request}).Err()
}

func (p *peer) nest(parent leasing.ID, letters ...string) leasing.ID {
	p.t.Helper()
	lease, err := p.reserveWithin([]leasing.ID{parent}, letters...)
	if err != nil {
		p.t.Fatal(err)
	}
	return lease
}

func wantDeadlock(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, wire.ErrDeadlock) || !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a deadlock with %q", err, text)
	}
}

func TestANestedRequestDoesNotWaitForItsOwnJob(t *testing.T) {
	p := newRig(t).open()
	job, other := p.reserve("a"), p.reserve("b")
	for _, wants := range [][]string{{"a"}, {"ab", "ab"}, {"x", "a"}} {
		_, err := p.reserveWithin([]leasing.ID{job}, wants...)
		wantDeadlock(t, err, fault.ErrInvalid, "a is reserved by the job")
	}
	forAnother, forANewOne := p.nest(job, "ab"), p.nest(job, "")
	p.free(other)
	p.has(forAnother, "b")
	wantDeadlock(t, p.do(wire.Op{Kind: wire.Amend, Lease: forANewOne, Locks: wanting("a")}).Err(), fault.ErrInvalid, "a is reserved")
}

func TestTheRequestThatWouldCloseACircleIsRefused(t *testing.T) {
	p := newRig(t).open()
	a, b, c := p.reserve("a"), p.reserve("b"), p.reserve("c")
	_, second := p.nest(a, "b"), p.nest(b, "c")
	if err := p.Restore(p.clock, bytes.NewReader(snapshotOf(t, p.Machine, p.clock))); err != nil {
		t.Fatal(err)
	}
	_, err := p.reserveWithin([]leasing.ID{c}, "ca")
	wantDeadlock(t, err, wire.ErrLocked, "a is held by another, whose job waits")
	p.free(c)
	p.has(second, "c")
}

func TestNothingIsKeptForAWaiterFromTheJobThatItWaitsFor(t *testing.T) {
	p := newRig(t).open()
	job, both, later := p.reserve("a"), p.reserve("a", "x"), p.reserve("x")
	inner := p.nest(job, "x")
	p.has(later, "x")
	p.free(later)
	p.has(inner, "x")
	p.free(inner)
	p.has(p.reserve("x"), "")
	p.free(job)
	p.has(both, "ax")
}

func TestNobodyNestsInTheJobOfAnotherIdentity(t *testing.T) {
	p := newRig(t).open()
	job := p.reserve("a")
	p.reserve("a", "x")
	lease, request := p.newID(), wanting("x")
	request.Identity, request.Within = "eve", []uint64{p.holderUnder(job).token}
	p.do(wire.Op{Kind: wire.Reserve, Lease: lease, Term: time.Hour, Wait: wire.Block, Locks: request})
	p.has(lease, "")
}

// Jobs nest at random. Whenever some are left, one of them can take its next step.
func TestNestedJobsAlwaysFinish(t *testing.T) {
	type job struct {
		leases []leasing.ID
		asks   int
	}
	refused, nestedWaits := 0, 0
	for seed := range uint64(200) {
		random, p := rand.New(rand.NewPCG(seed, 3)), newRig(t).open()
		var jobs []*job
		for range 5 {
			jobs = append(jobs, &job{asks: 1 + random.IntN(3)})
		}
		waits := func(j *job) bool { return len(j.leases) > 0 && p.holderUnder(j.leases[len(j.leases)-1]) == nil }
		for len(jobs) > 0 {
			running := slices.DeleteFunc(slices.Clone(jobs), waits)
			if len(running) == 0 {
				t.Fatalf("seed %d: %d jobs wait for each other", seed, len(jobs))
			}
			j := pick(random, running...)
			if j.asks--; j.asks >= 0 {
				lease, err := p.reserveWithin(j.leases, strings.Split(pick(random, "ab", "a", "x", "xy", "ab+x", "ab+ab", "y+b"), "+")...)
				if err == nil {
					if j.leases = append(j.leases, lease); len(j.leases) > 1 && waits(j) {
						nestedWaits++
					}
					continue
				}
				if refused++; !errors.Is(err, wire.ErrDeadlock) {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
			for _, lease := range j.leases {
				p.free(lease)
			}
			jobs = slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
		}
	}
	if refused == 0 || nestedWaits == 0 {
		t.Errorf("%d were refused, and %d nested requests waited", refused, nestedWaits)
	}
}
