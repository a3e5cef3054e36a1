package machine

import (
	"testing"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
)

func TestTheMoveToFailedNeedsNoRoom(t *testing.T) {
	r := newRig(t)
	p := r.open()
	p.do(writeOp(jobs(0, 4)...))
	r.limits.Bytes = 1

	take := takeOp(wire.NoWait)
	take.Max = 3
	aside := wire.Op{Kind: wire.SetAside, After: p.do(take).ID, Misfits: []int{0, 2, 2}}
	if replies := p.send(p.batchOf(aside, aside)); replies[0].Err() != nil || replies[1].Err() == nil {
		t.Errorf("setting the same tuples aside twice gave %+v", replies)
	}
	claim := wire.Op{Kind: wire.Claim, Space: "s", Templates: anything, Max: 1, Lease: r.newID(), Term: time.Minute}
	p.do(claim)
	p.do(wire.Op{Kind: wire.Fail, Lease: claim.Lease})
	if failed, left := r.visible("s.failed"), r.visible("s"); failed != 3 || left != 0 {
		t.Errorf("%d tuples failed and %d are left, want 3 and 0", failed, left)
	}
	checkInvariants(t, r.Machine)
}

func TestAFailureMovesBackOnlyToItsOwnSpace(t *testing.T) {
	r := newRig(t)
	p := r.open()
	write, take := writeOp(job(1), job(2)), takeOp(wire.NoWait)
	write.Space, take.Space = "s.failed", "s.failed"
	p.do(write)
	for _, to := range []string{"other", "s"} {
		err := p.do(wire.Op{Kind: wire.SetAside, Space: to, After: p.do(take).ID, Misfits: []int{0}}).Err()
		if moved := r.visible(to) == 1; moved != (to == "s") || moved != (err == nil) {
			t.Errorf("the move to %s gave %v, and left %d there", to, err, r.visible(to))
		}
	}
	checkInvariants(t, r.Machine)
}
