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

// A deduplicator hands reliable senders' messages to Receive, each once.
type deduplicator struct {
	messages chan<- []byte
	owner    context.Context // Ends when the receiver starts to close.
	answered wake.Signal     // Whenever a Put ends.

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

func newDeduplicator(owner context.Context, messages chan<- []byte) *deduplicator {
	return &deduplicator{messages: messages, owner: owner, answered: wake.NewSignal(), senders: map[string]*position{}}
}

func (d *deduplicator) put(ctx context.Context, request putRequest) (reply putReply, err error) {
	if len(request.Sender) > maxSenderIDSize {
		return reply, fault.Limit("sender ID size", len(request.Sender), maxSenderIDSize)
	}
	for _, message := range request.Messages {
		if len(message) > MaxMessageSize {
			return reply, fault.Limit("message size", len(message), MaxMessageSize)
		}
	}
	p, err := d.enter(request.Sender)
	if err != nil {
		return reply, err
	}
	p.turn <- struct{}{}
	// A sender that is ahead delivered the messages in between to another receiver.
	p.next = max(p.next, request.First)
	for i := p.next - request.First; i >= 0 && i < int64(len(request.Messages)) && d.deliver(ctx, request.Messages[i]); i++ {
		p.next++
	}
	reply = putReply{Next: p.next, Closing: d.owner.Err() != nil}
	d.leave(p, p.next == request.First)
	<-p.turn
	return reply, nil
}

func (d *deduplicator) deliver(ctx context.Context, message []byte) bool {
	return d.owner.Err() == nil && wake.SendWhile(ctx, d.owner, d.messages, bytes.Clone(message)) == nil
}

func (d *deduplicator) enter(sender string) (*position, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.senders[sender]
	if p == nil {
		if len(d.senders) == maxSenders && !d.forgetQuietest() {
			return nil, fault.Limit("senders on one channel", maxSenders+1, maxSenders)
		}
		p = &position{turn: make(chan struct{}, 1)}
		d.senders[strings.Clone(sender)] = p
	}
	d.calls++
	p.calls, p.lastCall = p.calls+1, d.calls
	return p, nil
}

func (d *deduplicator) forgetQuietest() bool {
	var quietest *position
	var name string
	for sender, p := range d.senders {
		if p.calls == 0 && (quietest == nil || p.lastCall < quietest.lastCall) {
			quietest, name = p, sender
		}
	}
	if quietest != nil {
		delete(d.senders, name)
	}
	return quietest != nil
}

func (d *deduplicator) leave(p *position, confirmed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.calls, p.confirmed = p.calls-1, confirmed
	d.answered.Notify()
}

// settle waits, once closing, until every sender knows what was taken.
func (d *deduplicator) settle() {
	ctx, cancel := context.WithTimeout(context.Background(), handoverTime)
	defer cancel()
	for !d.settled() && wake.On(ctx, d.answered) == nil {
	}
}

func (d *deduplicator) settled() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.senders {
		if p.calls > 0 || !p.confirmed {
			return false
		}
	}
	return true
}
