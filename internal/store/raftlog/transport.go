package raftlog

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/wire"
)

const (
	// rpcTimeout is how long a small request may take. See flowConn for the others.
	rpcTimeout = 3 * time.Second
	rpcRetry   = 100 * time.Millisecond
	// maxRequestSize is where a request takes no more entries. It has one at least.
	maxRequestSize = 1 << 20
	// reportEvery is how soon Raft hears of the entries that a slow member has stored.
	reportEvery = 250 * time.Millisecond
)

// A transport is Raft's own, but it retries replication at a steady pace. Raft
// would back off for ten seconds, and a member that had just returned would be
// of no use for that long. It also notes how far each member has come.
type transport struct {
	*raft.NetworkTransport
	streams *streams
	// elections carries votes, each request on a connection of its own. Raft asks
	// once in a round, so every pooled connection to a member that has restarted or
	// moved since the last election would cost a whole round.
	elections *raft.NetworkTransport
	// standing reports whether this member still seeks pre-votes for that term.
	standing func(term uint64) bool
	// wanted reports whether this member still leads peer in that term.
	wanted func(peer raft.ServerID, term uint64) bool
	// requestSnapshot asks for a newer snapshot.
	requestSnapshot func()
	// lastIndex is the last place in this member's log.
	lastIndex func() uint64
	// storeVersion is what a peer must have to be sent anything.
	storeVersion func() wire.Version

	mu    sync.Mutex
	peers map[raft.ServerID]progress
}

type progress struct {
	heard time.Time
	// stored is the last place in the log that the peer is known to hold.
	stored uint64
	// version is what the peer last announced, and confirmed says that no call has failed since.
	version   wire.Version
	confirmed bool
	// level is a time up to which the peer holds all that the leader of term had.
	// The next one is goalAt, when the log ended at goal.
	level, goalAt time.Time
	term, goal    uint64
}

func newTransport(s *streams, logger hclog.Logger) *transport {
	over := func(stream raft.StreamLayer, pooled int) *raft.NetworkTransport {
		return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: stream, Logger: logger, MaxPool: pooled, MaxRPCsInFlight: 1, MsgpackUseNewTimeFormat: true,
		})
	}
	return &transport{NetworkTransport: over(s, 3), elections: over(outgoing{s}, 0), streams: s, peers: map[raft.ServerID]progress{}}
}

func (t *transport) Close() error {
	return errors.Join(t.elections.Close(), t.NetworkTransport.Close())
}

// AppendEntries sends the entries in pieces, so that a failure repeats little.
// To a slow member it sends only the first few, and takes the rest out of the request.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	piece := *request
	for sent, start := 0, time.Now(); ; {
		piece.Entries = firstEntries(request.Entries[sent:])
		sent += len(piece.Entries)
		// Past the piece, the peer's log may still hold the entries of a deposed leader.
		piece.LeaderCommitIndex = min(request.LeaderCommitIndex, piece.PrevLogEntry+uint64(len(piece.Entries)))
		if err := t.appendPiece(id, target, &piece, response); err != nil || !response.Success {
			return err
		}
		if sent == len(request.Entries) || time.Since(start) > reportEvery {
			request.Entries = request.Entries[:sent]
			return nil
		}
		piece.PrevLogEntry, piece.PrevLogTerm = request.Entries[sent-1].Index, request.Entries[sent-1].Term
	}
}

// firstEntries returns as many as one request takes.
func firstEntries(entries []*raft.Log) []*raft.Log {
	size := 0
	for i, l := range entries {
		if size += len(l.Data); i > 0 && size > maxRequestSize {
			return entries[:i]
		}
	}
	return entries
}

func (t *transport) appendPiece(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	err := t.persist(id, request.Term, func() error {
		if isHeartbeat(request) {
			return t.heartbeat(id, target, request, response)
		}
		if err := t.admit(id, target, request.RPCHeader, request.Term); err != nil {
			return err
		}
		return t.NetworkTransport.AppendEntries(id, target, request, response)
	})
	if err != nil {
		return err
	}
	var stored uint64
	if response.Success {
		stored = request.PrevLogEntry + uint64(len(request.Entries))
	}
	t.note(id, request.Term, stored)
	return nil
}

func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	// The data can be read only once, so the waiting is done first.
	t.doubt(id)
	err := t.persist(id, request.Term, func() error { return t.admit(id, target, request.RPCHeader, request.Term) })
	if err != nil {
		return err
	}
	if t.progress(id).stored >= request.LastLogIndex {
		// A peer whose log runs past a snapshot refuses the entries that follow
		// it, and would be sent this same one for ever.
		t.requestSnapshot()
	}
	if err = t.NetworkTransport.InstallSnapshot(id, target, request, response, data); err == nil && response.Success {
		t.note(id, request.Term, request.LastLogIndex)
	}
	return err
}

// persist repeats attempt until it succeeds or is no longer wanted.
func (t *transport) persist(peer raft.ServerID, term uint64, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		t.doubt(peer)
		if !t.wanted(peer, term) || wake.After(t.streams.ctx, rpcRetry) != nil {
			return err
		}
	}
}

func (t *transport) doubt(peer raft.ServerID) {
	t.update(peer, func(p *progress) { p.confirmed = false })
}

func (t *transport) note(peer raft.ServerID, term, stored uint64) {
	now, last := time.Now(), t.lastIndex()
	t.update(peer, func(p *progress) {
		p.heard, p.stored = now, max(stored, p.stored)
		switch {
		case p.term != term, p.stored >= last:
			p.term, p.level, p.goalAt, p.goal = term, now, now, last
		case p.stored >= p.goal:
			p.level, p.goalAt, p.goal = p.goalAt, now, last
		}
	})
}

func (t *transport) update(peer raft.ServerID, change func(*progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[peer]
	change(&p)
	t.peers[peer] = p
}

func (t *transport) progress(peer raft.ServerID) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.peers[peer]
}
