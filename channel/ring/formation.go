package ring

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/google/uuid"
)

// A listed is what a member says of itself in lookup, as its attribute Ring.
type listed struct {
	Name      string
	ID        int64
	Algorithm string
	Epoch     int64
	// View is a digest of the members that this one sees.
	View      string
	Role      string
	Leader    int64 `djinn:"leader,omitempty"`
	Successor int64 `djinn:"successor,omitempty"`
}

func (listed) TupleType() string { return "Ring" }

// A peer is one run of a member: a device that restarts is a new peer with the old ID.
type peer struct {
	item uuid.UUID
	listed
}

// A formation is a member's state machine for placing itself in the ring.
//
// Its epoch rises whenever its view changes, and catches up with any higher one,
// so a member never has one epoch for two views. Votes carry both, and go to a
// successor only once that lists the same two. An election can therefore end
// only among members that all agree on who is in it.
type formation struct {
	self      int64
	item      uuid.UUID // Tells this run from one that has replaced it.
	epoch     int64
	view      string
	successor peer // Zero while this member is not in its own view.
}

// update takes the members now in lookup, and reports whether a new epoch has begun.
func (f *formation) update(peers []peer) bool {
	peers = slices.SortedFunc(slices.Values(peers), func(a, b peer) int { return comparePlaces(a.ID, b.ID) })
	digest := sha256.New()
	epoch := f.epoch
	f.successor = peer{}
	for i, p := range peers {
		digest.Write(p.item[:])
		epoch = max(epoch, p.Epoch)
		if p.item == f.item {
			f.successor = peers[(i+1)%len(peers)]
		}
	}
	if view := hex.EncodeToString(digest.Sum(nil)[:8]); view != f.view {
		f.view, epoch = view, max(epoch, f.epoch+1)
	}
	begun := epoch != f.epoch
	f.epoch = epoch
	return begun
}

// open reports whether the successor is ready for this epoch's votes.
func (f *formation) open() bool {
	return f.successor.Epoch == f.epoch && f.successor.View == f.view
}

// comparePlaces orders the ring by a hash of each ID. That is the same on every
// member, and makes a worst case as unlikely as it is by chance.
func comparePlaces(a, b int64) int {
	place := func(id int64) []byte {
		sum := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(id)))
		return sum[:]
	}
	return bytes.Compare(place(a), place(b))
}

// A ballot is a vote as it travels.
type ballot struct {
	Epoch   int64
	View    string
	Value   int64
	Elected bool `djinn:"elected,omitempty"`
}

// A participant joins formation and election: it holds a new election in each epoch.
type participant struct {
	formation
	algorithm Algorithm
	election  election
	outbox    []ballot // Votes of this epoch that are yet to be sent.
	votes     int
}

func (p *participant) see(peers []peer) (begun bool) {
	if begun = p.update(peers); begun {
		algorithm := p.algorithm
		if slices.ContainsFunc(peers, func(other peer) bool { return other.Algorithm != algorithm.String() }) {
			algorithm = Phased
		}
		var first vote
		p.election, first = newElection(algorithm, p.self)
		p.outbox, p.votes = nil, 0
		p.cast(first)
	}
	return begun
}

// receive ignores a ballot of any other epoch, which can only be an earlier one.
func (p *participant) receive(b ballot) {
	if b.Epoch != p.epoch || b.View != p.view {
		return
	}
	if next, ok := p.election.receive(vote{b.Value, b.Elected}); ok {
		p.cast(next)
	}
}

func (p *participant) cast(v vote) {
	p.outbox = append(p.outbox, ballot{p.epoch, p.view, v.Value, v.Elected})
	if !v.Elected {
		p.votes++
	}
}

func (p *participant) listing(ring string) listed {
	return listed{
		Name: ring, ID: p.self, Algorithm: p.algorithm.String(), Epoch: p.epoch, View: p.view,
		Role: string(cmp.Or(p.election.role, Candidate)), Leader: p.election.leader, Successor: p.successor.ID,
	}
}
