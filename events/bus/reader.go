package bus

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/bus/wire"
)

// ErrMissed matches every [*LossError]. It is the error that remote events use too.
var ErrMissed = events.ErrMissed

// A LossError marks a place in a subscription where messages may be missing.
// The subscription goes on.
type LossError struct {
	// Count is how many may have been lost. It is exact for a subscriber that was
	// too slow, and an upper bound when the loss was between servers.
	Count uint64
	// Unknown says that there may be more, which nobody could count: a daemon
	// died, or contact was lost for longer than messages are kept.
	Unknown bool
}

func (e *LossError) Error() string {
	switch {
	case e.Unknown && e.Count == 0:
		return "an unknown number of messages may have been lost"
	case e.Unknown:
		return fmt.Sprintf("%d or more messages may have been lost", e.Count)
	case e.Count == 1:
		return "1 message may have been lost"
	}
	return fmt.Sprintf("%d messages may have been lost", e.Count)
}

// Unwrap returns [ErrMissed].
func (e *LossError) Unwrap() error { return ErrMissed }

// A reader unpacks one subscription's deliveries. It lets a message through only
// if its number is above all that its source has had here.
type reader struct {
	highest wire.Sources[uint64]
	now     time.Time

	loss        wire.Loss
	parcels     []wire.Parcel // still to be opened
	frame       int           // about the size of what they lie in
	returnFrame func()        // nil unless that is lent

	parcel  *wire.Parcel
	left    uint64 // the parcel's messages that records has yet to yield
	records wire.Unpacker
	last    *uint64 // the entry in highest for the parcel's source
}

func (r *reader) load(delivery wire.Delivery) {
	r.loss, r.parcels, r.now = delivery.Loss, delivery.Parcels, time.Now()
	r.frame, r.returnFrame = delivery.FrameSize(), delivery.Return
}

// next returns a message or a loss, or false once the delivery is used up.
func (r *reader) next() (_ Message, ok bool, _ error) {
	for {
		switch {
		case r.loss != wire.Loss{}:
			err := &LossError{Count: r.loss.Count, Unknown: r.loss.Unknown}
			r.loss = wire.Loss{}
			return Message{}, true, err
		case r.left != 0:
			place := bits.TrailingZeros64(r.left)
			r.left &= r.left - 1
			message := newMessage(r.parcel, place, r.records.Next())
			if message.Seq > *r.last {
				*r.last = message.Seq
				return message, true, nil
			}
			if r.parcel.Late>>place&1 != 0 {
				r.loss.Count++
			}
		case len(r.parcels) > 0:
			r.open(&r.parcels[0])
			r.parcels = r.parcels[1:]
		case r.returnFrame != nil:
			r.returnFrame()
			r.returnFrame = nil
		default:
			return Message{}, false, nil
		}
	}
}

func (r *reader) open(p *wire.Parcel) {
	if p.Notice != nil {
		r.loss = p.Notice.Loss
		return
	}
	r.parcel, r.left, r.records = p, p.Mask, p.Unpack(r.frame)
	r.last = r.highest.Of(p.Source, r.now)
}

func newMessage(p *wire.Parcel, place int, record wire.Record) Message {
	return Message{Subject: record.Subject, Reply: record.Reply, body: record.Body, Source: p.Source, Seq: p.First + uint64(place)}
}
