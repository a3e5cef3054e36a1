package raftlog

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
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
	// round counts the rounds of reads. A request belongs to the one in which it leaves.
	round atomic.Uint64
	// answered is notified when a peer first answers in a round.
	answered wake.Signal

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
	// The peer was in followedTerm when it answered a request that left in followedRound.
	followedTerm, followedRound uint64

	pace pace
}

func newTransport(s *streams, logger hclog.Logger) *transport {
	over := func(stream raft.StreamLayer, pooled int) *raft.NetworkTransport {
		return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: stream, Logger: logger, MaxPool: pooled, MsgpackUseNewTimeFormat: true,
			MaxRPCsInFlight: maxEntriesInFlight + 1, // A pipeline keeps to its own window.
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
		limitCommitIndex(&piece, request.LeaderCommitIndex)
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

// limitCommitIndex has a request vouch only for the log up to its own end.
// Past that, the peer's may still hold the entries of a deposed leader.
func limitCommitIndex(request *raft.AppendEntriesRequest, committed uint64) {
	request.LeaderCommitIndex = min(committed, request.PrevLogEntry+uint64(len(request.Entries)))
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
	return t.persist(id, request.Term, func() error {
		send := t.heartbeat
		if !isHeartbeat(request) {
			if err := t.admit(id, target, request.RPCHeader, request.Term); err != nil {
				return err
			}
			send = t.NetworkTransport.AppendEntries
		}
		sent, round := time.Now(), t.round.Load()
		err := send(id, target, request, response)
		if err == nil {
			t.noteAnswer(id, request, response, sent, round)
		}
		return err
	})
}

func (t *transport) noteAnswer(id raft.ServerID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse, sent time.Time, round uint64) {
	var stored uint64
	if response.Success {
		stored = request.PrevLogEntry + uint64(len(request.Entries))
	}
	t.note(id, request.Term, stored)
	t.update(id, func(p *progress) {
		if response.Term == request.Term && (request.Term > p.followedTerm || request.Term == p.followedTerm && round > p.followedRound) {
			p.followedTerm, p.followedRound = request.Term, round
			t.answered.Notify()
		}
		if isHeartbeat(request) {
			p.pace.heartbeat(time.Since(sent))
		} else if response.Success && len(request.Entries) > 0 {
			p.pace.stored(sent, time.Now())
		}
	})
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
