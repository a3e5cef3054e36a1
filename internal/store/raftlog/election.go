package raftlog

import (
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// canvassTime is the longest that a round of an election lasts.
const canvassTime = 2 * electionTimeout

// ballots carries elections, each request on a connection of its own. Raft asks
// once in a round, so every pooled connection to a member that has restarted or
// moved since the last election would cost a whole round.
type ballots struct {
	*raft.NetworkTransport
	closing <-chan struct{}
	// standing reports whether this member still seeks pre-votes for that term.
	standing func(term uint64) bool
}

func newBallots(s *streams, logger hclog.Logger) *ballots {
	return &ballots{closing: s.ctx.Done(), NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: outgoing{s}, Logger: logger, Timeout: rpcTimeout, MaxPool: 0, MsgpackUseNewTimeFormat: true,
	})}
}

// outgoing is streams that accept nothing.
type outgoing struct{ *streams }

func (o outgoing) Accept() (net.Conn, error) {
	<-o.ctx.Done()
	return nil, net.ErrClosed
}

// RequestPreVote asks again during the round if it is refused. A peer refuses until
// it too has missed the leader, and cannot win itself if its log is the shorter.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	b := t.ballots
	for start := time.Now(); ; {
		err := b.RequestPreVote(id, target, request, response)
		if err != nil || response.Granted || response.Term > request.Term || time.Since(start) >= canvassTime {
			return err
		}
		select {
		case <-time.After(rpcRetry):
		case <-b.closing:
			return nil
		}
		if !b.standing(request.Term) {
			return nil
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return t.ballots.RequestVote(id, target, request, response)
}

func (t *transport) TimeoutNow(id raft.ServerID, target raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return t.ballots.TimeoutNow(id, target, request, response)
}
