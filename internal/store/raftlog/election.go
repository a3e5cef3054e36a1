package raftlog

import (
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
)

// electionRound is the longest that a round of an election lasts.
const electionRound = 2 * electionTimeout

// outgoing is streams that accept nothing.
type outgoing struct{ *streams }

func (o outgoing) Accept() (net.Conn, error) {
	<-o.ctx.Done()
	return nil, net.ErrClosed
}

// RequestPreVote asks again during the round if it is refused. A peer refuses until
// it too has missed the leader, and cannot win itself if its log is the shorter.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	for start, again := time.Now(), false; ; again = true {
		sent := time.Now()
		err := t.elections.RequestPreVote(id, target, request, response)
		if err == nil && response.Granted && again {
			// The peer has just begun to stand itself, and to run against it would tie.
			// If it can win, its pre-vote and its request for a vote take this long.
			return wake.After(t.streams.ctx, min(2*time.Since(sent), electionTimeout/2))
		}
		if err != nil || response.Granted || response.Term > request.Term || time.Since(start) >= electionRound {
			return err
		}
		if wake.After(t.streams.ctx, rpcRetry) != nil || !t.standing(request.Term) {
			return nil
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return t.elections.RequestVote(id, target, request, response)
}

func (t *transport) TimeoutNow(id raft.ServerID, target raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return t.elections.TimeoutNow(id, target, request, response)
}
