package channel

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// maxSenders bounds the senders whose position a receiver remembers.
	maxSenders      = 4096
	maxSenderIDSize = 64
)

// An intake hands reliable senders' messages to Receive, each once.
type intake struct {
	messages chan<- []byte
	closing  <-chan struct{}
	answered wake.Signal // Whenever a Put ends.

	mu      sync.Mutex // Guards what follows, and each position's calls, confirmed and lastCall.
	senders map[string]*position
	calls   int64
}

// A position is how far one sender's messages have been taken.
type position struct {
	// turn is held while delivering. A call on a lost connection may still be
	// running when the sender repeats it on a new one.
	turn chan struct{}
	next int64

	calls     int  // In progress.
	confirmed bool // The sender knows next.
	lastCall  int64
}

func newIntake(messages chan<- []byte, closing <-chan struct{}) *intake {
	return &intake{messages: messages, closing: closing, answered: wake.NewSignal(), senders: map[string]*position{}}
}

func (in *intake) put(ctx context.Context, request putRequest) (reply putReply, err error) {
	if len(request.Sender) > maxSenderIDSize {
		return reply, fault.Limit("sender ID size", len(request.Sender), maxSenderIDSize)
	}
	for _, message := range request.Messages {
		if len(message) > MaxMessageSize {
			return reply, fault.Limit("message size", len(message), MaxMessageSize)
		}
	}
	p, err := in.enter(request.Sender)
	if err != nil {
		return reply, err
	}
	p.turn <- struct{}{}
	// A sender that is ahead delivered the messages in between to another receiver.
	p.next = max(p.next, request.First)
	for i := p.next - request.First; i >= 0 && i < int64(len(request.Messages)) && in.deliver(ctx, request.Messages[i]); i++ {
		p.next++
	}
	reply = putReply{Next: p.next, Closing: wake.IsClosed(in.closing)}
	in.leave(p, p.next == request.First)
	<-p.turn
	return reply, nil
}

func (in *intake) deliver(ctx context.Context, message []byte) bool {
	if wake.IsClosed(in.closing) {
		return false
	}
	select {
	case in.messages <- bytes.Clone(message):
		return true
	case <-in.closing:
	case <-ctx.Done():
	}
	return false
}

func (in *intake) enter(sender string) (*position, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	p := in.senders[sender]
	if p == nil {
		if len(in.senders) == maxSenders && !in.forgetQuietest() {
			return nil, fault.Limit("senders on one channel", maxSenders+1, maxSenders)
		}
		p = &position{turn: make(chan struct{}, 1)}
		in.senders[strings.Clone(sender)] = p
	}
	in.calls++
	p.calls, p.lastCall = p.calls+1, in.calls
	return p, nil
}

func (in *intake) forgetQuietest() bool {
	var quietest *position
	var name string
	for sender, p := range in.senders {
		if p.calls == 0 && (quietest == nil || p.lastCall < quietest.lastCall) {
			quietest, name = p, sender
		}
	}
	if quietest != nil {
		delete(in.senders, name)
	}
	return quietest != nil
}

func (in *intake) leave(p *position, confirmed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	p.calls, p.confirmed = p.calls-1, confirmed
	in.answered.Notify()
}

// settle waits, once closing, until every sender knows what was taken.
func (in *intake) settle() {
	ctx, cancel := context.WithTimeout(context.Background(), handoverTime)
	defer cancel()
	for !in.settled() && wake.On(ctx, in.answered) == nil {
	}
}

func (in *intake) settled() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range in.senders {
		if p.calls > 0 || !p.confirmed {
			return false
		}
	}
	return true
}
