package abp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
)

// A Sender is the sending end of a transfer. It is safe for concurrent use.
type Sender struct {
	end
	input                       chan message
	acknowledged, transmissions atomic.Int64
}

// Dial opens the sending end of the transfer called name. It waits for the
// receiver, which may start later; ctx bounds only that.
func Dial(ctx context.Context, client *lookup.Client, name string, config Config) (*Sender, error) {
	s := &Sender{input: make(chan message)}
	if err := s.listen(ctx, client, name+ackSuffix, config); err != nil {
		return nil, err
	}
	if err := s.dial(ctx, name); err != nil {
		s.close()
		return nil, err
	}
	s.running.Go(func() { s.stop(s.run()) })
	return s, nil
}

// run drives the state machine. It returns io.EOF once the end of the stream is acknowledged.
func (s *Sender) run() error {
	machine := newSending(s.config.Variant, newIncarnation())
	timer := time.NewTimer(s.config.Interval)
	defer timer.Stop()
	for finishing := false; !finishing || len(machine.queue) > 0; {
		input := s.input
		if finishing || len(machine.queue) == backlog {
			input = nil
		}
		transmit := true
		select {
		case m := <-input:
			machine.queue = append(machine.queue, m)
			finishing, transmit = m.last, len(machine.queue) == 1
		case f := <-s.frames:
			before := machine.queue
			var err error
			if transmit, err = machine.receive(f); err != nil {
				return err
			}
			if len(machine.queue) < len(before) && !before[0].last {
				s.acknowledged.Add(1)
			}
		case <-timer.C:
		case <-s.ctx.Done():
			return channel.ErrClosed
		}
		if f, ok := machine.repeat(); ok && transmit {
			if f.Kind == kindData {
				s.transmissions.Add(1)
			}
			s.write(f)
			timer.Reset(s.config.Interval)
		}
	}
	return io.EOF
}

// Send queues a copy of data, and waits only while the queue is full. The
// error [ErrRestarted] is final.
func (s *Sender) Send(ctx context.Context, data []byte) error {
	if len(data) > MaxMessageSize {
		return fault.Limit("message size", len(data), MaxMessageSize)
	}
	err := wake.SendWhile(ctx, s.ctx, s.input, message{data: bytes.Clone(data)})
	if errors.Is(err, io.EOF) {
		return fault.Errorf(channel.ErrClosed, "the transfer is finished")
	}
	return err
}

// Finish ends the stream, and waits until all of it is acknowledged.
func (s *Sender) Finish(ctx context.Context) error {
	err := wake.SendWhile(ctx, s.ctx, s.input, message{last: true})
	if err == nil {
		err = cmp.Or(wake.On(ctx, s.ctx.Done()), context.Cause(s.ctx))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Progress returns how many messages have been acknowledged, and how many
// copies of messages have been sent.
func (s *Sender) Progress() (acknowledged, transmissions int64) {
	return s.acknowledged.Load(), s.transmissions.Load()
}

// Close releases both channels. Without Finish, it abandons what is queued.
func (s *Sender) Close() error {
	s.close()
	return nil
}
