// Package abp runs the alternating bit protocol and two variations of it over
// datagram channels. What comes out of a [Receiver] is what went into its
// [Sender], although datagrams are lost and duplicated on the way.
//
// A transfer called name uses two channels: name for messages, and name+"/ack"
// for acknowledgements. One message is in flight at a time.
package abp

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
)

// MaxMessageSize is the most bytes in one message. Up to 1,024 fit one Ethernet frame.
const MaxMessageSize = 8000

const (
	defaultInterval = 20 * time.Millisecond
	ackSuffix       = "/ack"
	// backlog is how many messages wait at each end.
	backlog = 64
)

// Config tunes an end. The zero value is safe on any network.
type Config struct {
	// Variant is for the sender to choose. A receiver ignores it.
	Variant Variant
	// Interval is the time between repeats. The default is 20 ms.
	Interval time.Duration
	// Faults are done to the datagrams that this end sends.
	Faults channel.Faults
	// Device names this end in listings. The default is the host's name.
	Device string
}

func (c Config) check() error {
	switch {
	case !c.Variant.known():
		return fault.Invalidf("there is no %v", c.Variant)
	case c.Interval < 0:
		return fault.Invalidf("the interval %v is negative", c.Interval)
	}
	return c.Faults.Validate()
}

// An end is the I/O around either state machine: a channel in, and a channel out.
type end struct {
	client *lookup.Client
	config Config
	in     *channel.Receiver
	frames chan frame
	out    *channel.Sender
	faulty *channel.Faulty

	// The cause of ctx is why the end stopped.
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

func (e *end) listen(ctx context.Context, client *lookup.Client, name string, config Config) (err error) {
	if err := config.check(); err != nil {
		return err
	}
	config.Interval = cmp.Or(config.Interval, defaultInterval)
	if e.in, err = channel.Listen(ctx, client, name, channel.Datagram, channel.Device(config.Device)); err != nil {
		return err
	}
	e.client, e.config, e.frames = client, config, make(chan frame)
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	e.running.Go(e.read)
	return nil
}

func (e *end) dial(ctx context.Context, name string) (err error) {
	if e.out, err = channel.Dial(ctx, e.client, name, channel.Device(e.config.Device)); err != nil {
		return err
	}
	e.faulty, err = channel.NewFaulty(e.out, e.config.Faults)
	return err
}

func (e *end) read() {
	for {
		packet, err := e.in.Receive(e.ctx)
		if err != nil {
			e.stop(err)
			return
		}
		if f, ok := decode(packet); ok {
			_ = wake.Send(e.ctx, e.frames, f)
		}
	}
}

func (e *end) write(f frame) {
	if err := e.faulty.Send(e.ctx, f.encode()); err != nil {
		e.stop(err)
	}
}

func (e *end) close() {
	e.stop(channel.ErrClosed)
	e.running.Wait()
	if e.faulty != nil {
		e.faulty.Close()
	}
	if e.out != nil {
		e.out.Close()
	}
	e.in.Close()
}

// newIncarnation is never zero.
func newIncarnation() uint64 { return rand.Uint64() | 1 }
