package abp

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/lookup"
)

const (
	// While nothing arrives, acknowledgements slow down to one each idleInterval.
	idleInterval = time.Second
	// After the end of the stream, a receiver stays until it has heard nothing
	// for lingerIntervals: its last acknowledgement may have been lost.
	lingerIntervals    = 40
	maxLingerIntervals = 10 * lingerIntervals
)

// A Receiver is the receiving end of a transfer. It is safe for concurrent use.
type Receiver struct {
	end
	output chan []byte // Closed at the end of the stream, or when the receiver stops.
	ended  atomic.Bool // The whole stream has arrived.
}

// Listen opens the receiving end of the transfer called name. It waits until a
// registrar is in reach, but not for the sender; ctx bounds only that.
func Listen(ctx context.Context, client *lookup.Client, name string, config Config) (*Receiver, error) {
	r := &Receiver{output: make(chan []byte, backlog)}
	if err := r.listen(ctx, client, name, config); err != nil {
		return nil, err
	}
	r.running.Go(func() {
		machine := receiving{self: newIncarnation()}
		err := r.dial(r.ctx, name+ackSuffix)
		if err == nil {
			err = r.run(&machine)
		}
		if err == nil {
			r.ended.Store(true)
			close(r.output)
			r.linger(&machine)
			r.stop(io.EOF)
		} else {
			r.stop(err)
			close(r.output)
		}
	})
	return r, nil
}

// run drives the state machine until the end of the stream.
func (r *Receiver) run(machine *receiving) error {
	pause := r.config.Interval
	for {
		select {
		case f := <-r.frames:
			pause = r.config.Interval
			if len(r.output) == backlog && f.From == machine.peer {
				continue // With no room the frame counts as lost, and will come again.
			}
			delivered, err := r.step(machine, f)
			if err != nil || delivered != nil && delivered.last {
				return err
			}
			if delivered != nil {
				r.output <- delivered.data
			}
		case <-time.After(pause):
			r.repeat(machine)
			pause = min(2*pause, max(idleInterval, r.config.Interval))
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
	}
}

func (r *Receiver) linger(machine *receiving) {
	ticker := time.NewTicker(r.config.Interval)
	defer ticker.Stop()
	for ticks, quiet := 0, 0; ticks < maxLingerIntervals && quiet < lingerIntervals; {
		select {
		case f := <-r.frames:
			if _, err := r.step(machine, f); err != nil {
				return
			}
			quiet = 0
		case <-ticker.C:
			r.repeat(machine)
			ticks, quiet = ticks+1, quiet+1
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Receiver) step(machine *receiving, f frame) (*message, error) {
	delivered, answer, err := machine.receive(f)
	if answer != nil {
		r.write(*answer)
	}
	return delivered, err
}

func (r *Receiver) repeat(machine *receiving) {
	if f, ok := machine.repeat(); ok {
		r.write(f)
	}
}

// Receive waits for the next message. After the last it returns [io.EOF]. If
// the sender restarts, it returns all that was delivered and then [ErrRestarted].
func (r *Receiver) Receive(ctx context.Context) ([]byte, error) {
	select {
	case data, ok := <-r.output:
		switch {
		case ok:
			return data, nil
		case r.ended.Load():
			return nil, io.EOF
		}
		return nil, context.Cause(r.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close releases both channels. After the end of the stream it first waits
// until the sender has been quiet for 40 intervals, and so has heard the last
// acknowledgement.
func (r *Receiver) Close() error {
	if r.ended.Load() {
		<-r.ctx.Done()
	}
	r.close()
	return nil
}
