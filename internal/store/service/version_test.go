package service

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// submitToNewStore runs ops in a session of a store of their own.
func submitToNewStore(t *testing.T, ops ...wire.Op) (*machine.Machine, []wire.Reply) {
	m := machine.NewMachine()
	s := &Service{machine: m, wallClock: time.Now, log: raftlog.OpenMemory(raftlog.Seed(m, raftlog.Identity{Epoch: 1}))}
	defer s.log.Close()
	var answer wire.Answer
	for _, ops := range [][]wire.Op{nil, ops} {
		encoded, err := codec.Marshal(wire.Batch[wire.Op]{Session: leasing.ID{1}, Number: answer.Next, Ops: ops})
		if err == nil {
			answer, err = s.submit(t.Context(), encoded, func() {})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return m, answer.Replies
}

func TestALaterClientCannotStopTheStore(t *testing.T) {
	_, replies := submitToNewStore(t, wire.Op{Kind: 200, ID: 1}, wire.Op{Kind: wire.Flush, ID: 2})
	if !errors.Is(replies[0].Err(), wire.ErrUpgrade) || replies[0].ID != 1 || replies[1].Err() != nil {
		t.Errorf("the replies are %v and %v", replies[0].Err(), replies[1].Err())
	}
}

func TestTheLogHoldsNoNumberThatA32BitMemberCannotRead(t *testing.T) {
	m, _ := submitToNewStore(t, wire.Op{Kind: wire.Create, Space: wire.MailboxPrefix + "box", Lease: leasing.ID{2}, Term: leasing.Forever, Max: math.MaxInt})
	reply, err := m.Query(t.Context(), &wire.Op{Kind: wire.Mailboxes})
	if err != nil || reply.Rest.Mailboxes[0].Capacity != math.MaxInt32 {
		t.Errorf("got %+v, %v", reply.Rest, err)
	}
}
