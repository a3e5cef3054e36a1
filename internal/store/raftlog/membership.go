package raftlog

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// MaxMembers bounds the members of one store.
	MaxMembers = 9
	// silence is how long a member may go unheard and still count as in reach.
	silence = time.Second
)

// A Peer is one member of the store, this one included.
type Peer struct {
	ID uuid.UUID
	// Voter is false while the member catches up after joining.
	Voter bool
	// Reachable and Behind, a count of log entries, are known only to the leader.
	Reachable bool
	Behind    uint64
	// Lag is how long ago the leader's log was no more than the member's is now, at most.
	Lag time.Duration
	// Version is the newest that the member has, or 0 if this one has not heard.
	Version wire.Version
}

func serverID(member uuid.UUID) raft.ServerID { return raft.ServerID(member.String()) }

// ID names this member for as long as its directory lasts.
func (m *Member[R]) ID() uuid.UUID { return m.id }

// Term is Raft's term when this member last took the lead.
func (m *Member[R]) Term() uint64 { return m.term.Load() }

// HasLeader reports whether this member leads or hears a leader.
func (m *Member[R]) HasLeader() bool {
	_, id := m.raft.LeaderWithID()
	return id != ""
}

// DiskError says why the last write to disk failed, and is nil if it did not.
func (m *Member[R]) DiskError() error { return m.disk.err() }

func (m *Member[R]) servers() []raft.Server {
	return m.raft.GetConfiguration().Configuration().Servers
}

// Peers lists the members as this one last heard. A joiner's list starts empty.
func (m *Member[R]) Peers() []Peer {
	var peers []Peer
	last := m.raft.LastIndex()
	for _, server := range m.servers() {
		id, _ := uuid.Parse(string(server.ID))
		peer := Peer{ID: id, Voter: server.Suffrage == raft.Voter, Reachable: true, Version: wire.Newest}
		if id != m.id {
			p := m.transport.progress(server.ID)
			peer.Reachable, peer.Behind = time.Since(p.heard) < silence, last-min(last, p.stored)
			peer.Version = p.version
			if peer.Behind > 0 && !p.level.IsZero() {
				peer.Lag = time.Since(p.level)
			}
		}
		peers = append(peers, peer)
	}
	return peers
}

func (m *Member[R]) isOnlyVoter() bool {
	self := false
	for _, server := range m.servers() {
		if server.Suffrage == raft.Voter {
			if self = server.ID == serverID(m.id); !self {
				return false
			}
		}
	}
	return self
}

func (m *Member[R]) leadsPeer(peer raft.ServerID, term uint64) bool {
	<-m.started
	return m.raft.State() == raft.Leader && m.raft.CurrentTerm() == term &&
		slices.ContainsFunc(m.servers(), func(s raft.Server) bool { return s.ID == peer })
}

func (m *Member[R]) lastIndex() uint64 {
	<-m.started
	return m.raft.LastIndex()
}

func (m *Member[R]) standsFor(term uint64) bool {
	<-m.started
	return m.raft.State() == raft.Candidate && m.raft.CurrentTerm()+1 == term
}

// Add has the leader start to copy the store to a member, which has no vote yet.
// Adding a member again changes nothing.
func (m *Member[R]) Add(ctx context.Context, id uuid.UUID) error {
	return m.change(ctx, id, func(peer *Peer, others []Peer) error {
		if peer != nil {
			return nil
		}
		if len(others) >= MaxMembers {
			return fault.Limit("members of a store", len(others)+1, MaxMembers)
		}
		return m.await(m.raft.AddNonvoter(serverID(id), raft.ServerAddress(serverID(id)), 0, 0))
	})
}

// Promote gives a vote to a member that has caught up.
func (m *Member[R]) Promote(ctx context.Context, id uuid.UUID) error {
	return m.change(ctx, id, func(peer *Peer, _ []Peer) error {
		if peer == nil || !peer.Reachable {
			return fault.Invalidf("member %s is not in reach of the leader", id)
		}
		return m.await(m.raft.AddVoter(serverID(id), raft.ServerAddress(serverID(id)), 0, 0))
	})
}

// Remove takes a member out of the store, unless the rest could not carry on.
// A leader that is to go hands over and returns ErrNotLeader, to be asked of the next.
func (m *Member[R]) Remove(ctx context.Context, id uuid.UUID) error {
	return m.change(ctx, id, func(peer *Peer, others []Peer) error {
		if peer == nil {
			return nil
		}
		if err := checkMajority(others); err != nil {
			return err
		}
		if id == m.id {
			_ = m.handOver() // if it fails, this member is asked again
			return ErrNotLeader
		}
		return m.await(m.raft.RemoveServer(serverID(id), 0, 0))
	})
}

func checkMajority(left []Peer) error {
	voters, reachable := 0, 0
	for _, peer := range left {
		if peer.Voter {
			voters++
			if peer.Reachable {
				reachable++
			}
		}
	}
	switch {
	case voters == 0:
		return fault.Invalidf("the store's only voting member cannot be removed")
	case reachable <= voters/2:
		return fault.Invalidf("that would stop the store: of the %d members left, only %d would be in reach; remove the lost ones first",
			voters, reachable)
	}
	return nil
}

// change runs one change of membership at a time, on the leader. It gives do
// the member called id, if there is one, and the others.
func (m *Member[R]) change(ctx context.Context, id uuid.UUID, do func(peer *Peer, others []Peer) error) error {
	select {
	case m.changing <- struct{}{}:
		defer func() { <-m.changing }()
	case <-m.disk.closing:
		return ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
	// An entry also proves that the disk works, which Raft assumes of a change.
	if _, err := m.Propose(ctx, ""); err != nil {
		return err
	}
	var found *Peer
	var others []Peer
	for _, peer := range m.Peers() {
		if peer.ID == id {
			found = &peer
		} else {
			others = append(others, peer)
		}
	}
	return do(found, others)
}

func (m *Member[R]) await(future raft.Future) error {
	if err := future.Error(); err != nil {
		return m.refusal(err)
	}
	return nil
}

// handOver passes the lead to the voter in reach that is least behind.
func (m *Member[R]) handOver() error {
	var successor *Peer
	for _, peer := range m.Peers() {
		if peer.ID != m.id && peer.Voter && peer.Reachable && (successor == nil || peer.Behind < successor.Behind) {
			successor = &peer
		}
	}
	if successor == nil {
		return ErrNotLeader
	}
	id := serverID(successor.ID)
	return m.raft.LeadershipTransferToServer(id, raft.ServerAddress(id)).Error()
}
