package ring

import (
	"fmt"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// An Algorithm is a way to elect a leader. Neither knows the ring's size.
type Algorithm uint8

const (
	// Phased at least halves the candidates in each phase, and so needs at most
	// 2N⌊log2 N⌋+N messages. The leader need not have the highest ID.
	Phased Algorithm = iota
	// Flooding elects the highest ID, in at most N(N+1)/2 messages.
	Flooding
)

var algorithmNames = [...]string{Phased: "phased", Flooding: "flooding"}

// String returns "phased" or "flooding".
func (a Algorithm) String() string {
	if a.check() != nil {
		return fmt.Sprintf("algorithm %d", uint8(a))
	}
	return algorithmNames[a]
}

// MarshalText returns what String does.
func (a Algorithm) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what String returns, for flags and configuration files.
func (a *Algorithm) UnmarshalText(text []byte) error {
	if i := slices.Index(algorithmNames[:], string(text)); i >= 0 {
		*a = Algorithm(i)
		return nil
	}
	return fault.Invalidf("no algorithm is called %q: use phased or flooding", text)
}

func (a Algorithm) check() error {
	if int(a) >= len(algorithmNames) {
		return fault.Invalidf("there is no election algorithm %d", uint8(a))
	}
	return nil
}

// A Role is a device's standing in one election.
type Role string

// Every device starts as a candidate, and ends as a follower or the leader.
const (
	Candidate Role = "candidate"
	Follower  Role = "follower"
	Leader    Role = "leader"
)

// A vote is one message of an election: a value in the running, or the winner's ID.
type vote struct {
	Value   int64
	Elected bool
}

// An election is one device's state machine. It needs links that keep order
// and lose nothing. IDs are positive, so zero means "none".
type election struct {
	algorithm Algorithm
	id        int64
	role      Role
	value     int64 // What this device stands for, at first its own ID.
	phase     int
	id1       int64 // The first value received in this phase.
	leader    int64
}

// newElection returns a device's machine, and the vote that it sends first.
func newElection(algorithm Algorithm, id int64) (election, vote) {
	return election{algorithm: algorithm, id: id, role: Candidate, value: id, phase: 1}, vote{Value: id}
}

// receive takes a vote from the predecessor, and returns the one to send on, if any.
func (e *election) receive(v vote) (vote, bool) {
	switch {
	case e.role == Leader:
		return vote{}, false
	case v.Elected:
		e.role, e.leader = Follower, v.Value
		return v, true
	case e.algorithm == Flooding:
		return e.flood(v)
	case e.role == Follower:
		return v, true
	default:
		return e.compete(v)
	}
}

func (e *election) flood(v vote) (vote, bool) {
	switch {
	case v.Value == e.id:
		return e.win()
	case v.Value > e.value:
		e.role, e.value = Follower, v.Value
		return v, true
	}
	return vote{}, false
}

// compete is half a phase of a device that is still active.
func (e *election) compete(v vote) (vote, bool) {
	if e.id1 == 0 {
		if v.Value == e.value {
			return e.win()
		}
		e.id1 = v.Value
		return v, true
	}
	id1, id2 := e.id1, v.Value
	e.id1 = 0
	if id1 < e.value || id1 < id2 {
		e.role = Follower
		return vote{}, false
	}
	e.value = id1
	e.phase++
	return vote{Value: id1}, true
}

func (e *election) win() (vote, bool) {
	e.role, e.leader = Leader, e.id
	return vote{Value: e.id, Elected: true}, true
}
