package raftlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// maxRequestEntries bounds the entries that Raft puts in one request.
	maxRequestEntries = 16
	// maxPipelinedSize is the most bytes of entries in a request that shares its connection
	// with others. A flowConn gives a larger one the time that it needs only if it is alone.
	maxPipelinedSize = 256 << 10
	// fastestDisk is the least time that a member is taken to need for a request.
	fastestDisk = 200 * time.Microsecond
)

var (
	errPipelineClosed = errors.New("the pipeline has closed")
	errBehind         = errors.New("the member is too far behind for a pipeline")
)

// A pace tells the time that requests to a member spend on the way from the time that it takes to store them.
type pace struct {
	trip     time.Duration // of a heartbeat, which touches no disk: about the least of late
	storing  time.Duration // a moving average
	answered time.Time     // when the latest request with entries was
}

func (p *pace) heartbeat(took time.Duration) {
	if p.trip == 0 || took < p.trip {
		p.trip = took
	} else {
		p.trip += (min(took, 2*p.trip) - p.trip) / 16
	}
}

// stored counts a request from when the member was free to start on it.
func (p *pace) stored(sent, now time.Time) {
	took := max(min(now.Sub(sent)-p.trip, now.Sub(p.answered)), fastestDisk)
	if p.answered = now; p.storing == 0 {
		p.storing = took
	}
	p.storing += (took - p.storing) / 8
}

// window is how many requests keep the member busy. It syncs each one by itself, so any more
// would only queue there, while entries that wait at the leader share the next request.
func (p pace) window() int {
	if p.storing == 0 {
		return 1
	}
	return 1 + int(min(p.trip/p.storing, maxEntriesInFlight-1))
}

// A pipeline sends requests to one member without waiting for each answer.
// After any error, Raft closes it and goes on with one request at a time.
type pipeline struct {
	transport *transport
	id        raft.ServerID
	target    raft.ServerAddress
	conn      raft.AppendPipeline

	ctx      context.Context // ends at the first failure
	fail     context.CancelFunc
	relaying sync.WaitGroup

	rounds   chan uint64 // of the requests in flight
	inFlight atomic.Int32
	freed    wake.Signal
	answers  chan raft.AppendFuture
}

// AppendEntriesPipeline refuses unless the way to the member takes longer than its disk.
func (t *transport) AppendEntriesPipeline(id raft.ServerID, target raft.ServerAddress) (raft.AppendPipeline, error) {
	if t.progress(id).pace.window() == 1 {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	conn, err := t.NetworkTransport.AppendEntriesPipeline(id, target)
	if err != nil {
		return nil, err
	}
	p := &pipeline{
		transport: t, id: id, target: target, conn: conn,
		rounds: make(chan uint64, maxEntriesInFlight), freed: wake.NewSignal(), answers: make(chan raft.AppendFuture),
	}
	p.ctx, p.fail = context.WithCancel(t.streams.ctx)
	p.relaying.Go(p.relay)
	return p, nil
}

// AppendEntries returns when there is room for the next request, so that Raft fills that one as late as it can.
func (p *pipeline) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	t, asked := p.transport, len(request.Entries)
	if p.ctx.Err() != nil || !t.admitted(p.id) {
		return nil, errPipelineClosed
	}
	send := p.send
	if sizeOf(request.Entries) > maxPipelinedSize {
		send = p.sendAlone
	}
	future, err := send(request, response)
	if err != nil {
		return nil, err
	}
	if asked == maxRequestEntries || len(request.Entries) < asked {
		// In a pipeline, Raft sends one request for each new entry, and would hardly gain on a backlog.
		return nil, errors.Join(errBehind, p.awaitFewerThan(1))
	}
	return future, p.awaitFewerThan(t.progress(p.id).pace.window())
}

func (p *pipeline) send(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	limitCommitIndex(request, request.LeaderCommitIndex)
	p.inFlight.Add(1)
	p.rounds <- p.transport.round.Load()
	future, err := p.conn.AppendEntries(request, response)
	if err != nil {
		p.transport.doubt(p.id)
	}
	return future, err
}

func (p *pipeline) sendAlone(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	if err := p.awaitFewerThan(1); err != nil {
		return nil, err
	}
	answer := finishedRequest{time.Now(), request, response}
	if err := p.transport.AppendEntries(p.id, p.target, request, response); err != nil {
		return nil, err
	}
	p.deliver(answer)
	return answer, nil
}

func (p *pipeline) awaitFewerThan(n int) error {
	for int(p.inFlight.Load()) >= n {
		if wake.On(p.ctx, p.freed) != nil {
			return errPipelineClosed
		}
	}
	return nil
}

// relay passes answers on to Raft, which would take even a failed request as a sign of life.
func (p *pipeline) relay() {
	defer p.fail()
	for {
		select {
		case answer := <-p.conn.Consumer():
			if answer.Error() != nil {
				p.transport.doubt(p.id)
				return
			}
			p.transport.noteAnswer(p.id, answer.Request(), answer.Response(), answer.Start(), <-p.rounds)
			p.deliver(answer)
			p.inFlight.Add(-1)
			p.freed.Notify()
		case <-p.ctx.Done():
			return
		}
	}
}

// deliver ends the pipeline at a refusal, after which Raft reads no more answers.
func (p *pipeline) deliver(answer raft.AppendFuture) {
	if wake.Send(p.ctx, p.answers, answer) != nil || !answer.Response().Success {
		p.fail()
	}
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answers }

func (p *pipeline) Close() error {
	p.fail()
	p.relaying.Wait()
	return p.conn.Close()
}

// A finishedRequest is a [raft.AppendFuture] that has its answer.
type finishedRequest struct {
	start    time.Time
	request  *raft.AppendEntriesRequest
	response *raft.AppendEntriesResponse
}

func (finishedRequest) Error() error                            { return nil }
func (f finishedRequest) Start() time.Time                      { return f.start }
func (f finishedRequest) Request() *raft.AppendEntriesRequest   { return f.request }
func (f finishedRequest) Response() *raft.AppendEntriesResponse { return f.response }

func sizeOf(entries []*raft.Log) (size int) {
	for _, l := range entries {
		size += len(l.Data)
	}
	return size
}
