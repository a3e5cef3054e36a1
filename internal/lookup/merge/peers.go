package merge

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// restoredTime outlasts a default lease that a restart has lengthened by one term.
const restoredTime = 21 * time.Second

// timeToFollow is how long a source that has returned gets to give up an outweighed holding.
func (h *holding) timeToFollow(warming bool) time.Duration {
	switch {
	case warming && (h.cancelled || h.lapsed):
		return restoredTime
	case h.lapsed:
		return 0 // The silence may have been the watcher's own trouble, and this registrar knows better.
	}
	return echoTime
}

// A peerSource is a node that answers for its own items. Nobody else can say that it
// has died, so the view times the leases: each runs from the peer's last word.
type peerSource struct {
	run     string
	heardAt time.Duration
	// shortest is at most the least term of what it holds.
	shortest time.Duration
	lapsed   bool
}

// ConnectPeer returns the source for a new watch on a peer.
func (v *View) ConnectPeer(run string) *Source {
	i := slices.IndexFunc(v.peers, func(s *Source) bool { return s.peer.run == run && !s.connected })
	if i < 0 {
		i, v.peers = len(v.peers), append(v.peers, &Source{peer: &peerSource{run: run, shortest: lease.Forever}})
	}
	v.peers[i].connected, v.peers[i].peer.lapsed = true, false
	return v.peers[i]
}

// IsPeer reports whether s came from ConnectPeer.
func (s *Source) IsPeer() bool { return s.peer != nil }

// Heard renews all that a peer holds. It reports false if that is too late for
// some item, so that only a new watch can tell what the peer holds.
func (v *View) Heard(s *Source, now time.Duration) bool {
	s.peer.heardAt = now
	return !s.peer.lapsed
}

// PutLeased is Put for a peer, whose word holds for term.
func (v *View) PutLeased(s *Source, state *State, term, now time.Duration) {
	term = min(max(term, 0), catalog.MaxHeldTerm)
	s.peer.shortest = min(s.peer.shortest, term)
	v.put(s, state, term, now)
}

// RemoveLeased is Remove for a peer, which speaks only for what it holds itself.
func (v *View) RemoveLeased(s *Source, id uuid.UUID, stamp catalog.Stamp, cause Cause, now time.Duration) {
	it := v.items[id]
	if it == nil || it.heldBy(s) == nil {
		return
	}
	for i, h := range it.holdings {
		it.holdings[i].cancelled = h.cancelled || cause.Reason == catalog.Cancelled && h.state.Stamp.SameIncarnation(stamp)
	}
	v.Remove(s, id, stamp, cause, now)
}

func (p *peerSource) due() time.Duration {
	if p.shortest == lease.Forever {
		return lease.Forever
	}
	return p.heardAt + p.shortest
}

func (v *View) nextLapse() time.Duration {
	next := lease.Forever
	for _, s := range v.peers {
		next = min(next, s.peer.due())
	}
	return next
}

// expirePeers ends the leases that have run out, and forgets the lost peers that hold nothing.
func (v *View) expirePeers(now time.Duration) {
	for _, s := range v.peers {
		if s.peer.due() <= now {
			v.expirePeer(s, now)
		}
	}
	v.peers = slices.DeleteFunc(v.peers, func(s *Source) bool { return !s.connected && s.peer.shortest == lease.Forever })
}

func (v *View) expirePeer(s *Source, now time.Duration) {
	s.peer.shortest = lease.Forever
	for id, it := range v.items {
		own := it.heldBy(s)
		if own == nil {
			continue
		}
		if now < s.peer.heardAt+own.term {
			s.peer.shortest = min(s.peer.shortest, own.term)
			continue
		}
		stamp := own.state.Stamp
		it.holdings = slices.DeleteFunc(it.holdings, func(h holding) bool { return h.source == s })
		for i, h := range it.holdings {
			// A registrar that was heard later than the peer may have taken the item over.
			if h.source.peer == nil && h.doubtful() && h.source.lostAt <= s.peer.heardAt && h.state.Stamp.Compare(stamp) <= 0 {
				it.holdings[i].outweighedUntil, it.holdings[i].lapsed = now+echoTime, true
			}
		}
		s.peer.lapsed = s.peer.lapsed || s.synced
		v.settle(id, Cause{catalog.Expired, "its holder fell silent"}, waitForSameRun, now)
	}
}

// Remembers reports whether some item is shown only on the word of a registrar that is out of reach.
func (v *View) Remembers() bool {
	if len(v.sources) == 0 {
		return false
	}
	for _, it := range v.items {
		if it.current != nil && !slices.ContainsFunc(it.holdings, func(h holding) bool { return h.source.peer != nil || h.source.connected }) {
			return true
		}
	}
	return false
}
