package channel

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// maxInTransit bounds the messages that a Faulty has yet to look at.
	maxInTransit = 1024
	// A reordered message is overtaken by at most maxOvertakers others. If none
	// comes for holdTime, it goes on.
	maxOvertakers = 4
	holdTime      = 250 * time.Millisecond
)

// A Link is anything that messages can be sent on, such as a [Sender].
type Link interface {
	Send(ctx context.Context, message []byte) error
}

// Faults says how a [Faulty] link misbehaves. The zero value does no harm.
type Faults struct {
	// Seed fixes what happens to each message in turn.
	Seed uint64
	// Loss, Duplication and Reordering are chances from 0 to 1. A message that
	// is not lost may be doubled, and each copy may be overtaken by up to four
	// later ones.
	Loss, Duplication, Reordering float64
	// Delay is the longest that a message is delayed. Delay alone keeps order.
	Delay time.Duration
}

// Validate reports a chance or a delay that is out of range.
func (f Faults) Validate() error {
	for i, chance := range []float64{f.Loss, f.Duplication, f.Reordering} {
		if !(chance >= 0 && chance <= 1) {
			return fault.Invalidf("%s is %v, but must be from 0 to 1", [...]string{"loss", "duplication", "reordering"}[i], chance)
		}
	}
	if f.Delay < 0 {
		return fault.Invalidf("the delay %v is negative", f.Delay)
	}
	return nil
}

// An impairment is what happens to one copy of a message.
type impairment struct {
	delay      time.Duration
	overtakers int
}

// draw returns the impairments of a message's copies: none if it is lost.
func (f Faults) draw(random *rand.Rand) []impairment {
	if random.Float64() < f.Loss {
		return nil
	}
	copies := make([]impairment, 1, 2)
	if random.Float64() < f.Duplication {
		copies = copies[:2]
	}
	for i := range copies {
		copies[i].delay = time.Duration(random.Float64() * float64(f.Delay))
		if random.Float64() < f.Reordering {
			copies[i].overtakers = 1 + random.IntN(maxOvertakers)
		}
	}
	return copies
}

// A Faulty is a Link that loses, duplicates, delays and reorders messages on
// their way to another. It is safe for concurrent use.
type Faulty struct {
	link      Link
	faults    Faults
	inTransit chan parcel
	ctx       context.Context
	stop      context.CancelCauseFunc
	running   sync.WaitGroup
}

type parcel struct {
	message    []byte
	sent       time.Time
	overtakers int
}

// NewFaulty wraps link, which remains the caller's to close.
func NewFaulty(link Link, faults Faults) (*Faulty, error) {
	if err := faults.Validate(); err != nil {
		return nil, err
	}
	f := &Faulty{link: link, faults: faults, inTransit: make(chan parcel, maxInTransit)}
	f.ctx, f.stop = context.WithCancelCause(context.Background())
	f.running.Go(f.run)
	return f, nil
}

// Send puts a copy of message in transit. Once the wrapped link has failed,
// Send returns that error.
func (f *Faulty) Send(ctx context.Context, message []byte) error {
	if err := context.Cause(f.ctx); err != nil {
		return err
	}
	return wake.SendWhile(ctx, f.ctx, f.inTransit, parcel{message: bytes.Clone(message), sent: time.Now()})
}

// Close loses whatever is still in transit.
func (f *Faulty) Close() error {
	f.stop(ErrClosed)
	f.running.Wait()
	return nil
}

func (f *Faulty) run() {
	random := rand.New(rand.NewPCG(f.faults.Seed, 0))
	var held []parcel
	for f.ctx.Err() == nil {
		var quiet <-chan time.Time
		if len(held) > 0 {
			quiet = time.After(holdTime)
		}
		select {
		case <-f.ctx.Done():
		case <-quiet:
			held = f.release(held, maxOvertakers)
		case p := <-f.inTransit:
			for _, impairment := range f.faults.draw(random) {
				if wait := time.Until(p.sent.Add(impairment.delay)); wait > 0 {
					_ = wake.After(f.ctx, wait)
				}
				if p.overtakers = impairment.overtakers; p.overtakers == 0 {
					f.pass(p)
					held = f.release(held, 1)
				} else if held = append(held, p); len(held) == maxInTransit {
					held = f.release(held, maxOvertakers)
				}
			}
		}
	}
}

// release counts overtakers against each held parcel, and returns those still held.
func (f *Faulty) release(held []parcel, overtakers int) []parcel {
	var kept []parcel
	for _, p := range held {
		if p.overtakers -= overtakers; p.overtakers > 0 {
			kept = append(kept, p)
		} else {
			f.pass(p)
		}
	}
	return kept
}

func (f *Faulty) pass(p parcel) {
	if f.ctx.Err() != nil {
		return
	}
	if err := f.link.Send(f.ctx, p.message); err != nil {
		f.stop(err)
	}
}
