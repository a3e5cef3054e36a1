package abp

import (
	"fmt"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Variant is a form of the protocol. The sender chooses; the receiver follows.
type Variant uint8

const (
	// Sequenced numbers the messages. It is right on links that lose,
	// duplicate and reorder, and so is the one to use on real UDP.
	Sequenced Variant = iota
	// OneBit is the alternating bit protocol itself. It is right on links that
	// lose and duplicate, but keep order.
	OneBit
	// BareAck is OneBit with no tag on acknowledgements, and exactly one of them
	// for each copy received. It is right on links that keep order and never
	// duplicate, if Config.Interval is longer than any round trip.
	BareAck
)

var variantNames = [...]string{Sequenced: "sequenced", OneBit: "one-bit", BareAck: "bare-ack"}

// String returns "sequenced", "one-bit" or "bare-ack".
func (v Variant) String() string {
	if !v.known() {
		return fmt.Sprintf("variant %d", uint8(v))
	}
	return variantNames[v]
}

// MarshalText returns what String does.
func (v Variant) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads what String returns, for flags and configuration files.
func (v *Variant) UnmarshalText(text []byte) error {
	if i := slices.Index(variantNames[:], string(text)); i >= 0 {
		*v = Variant(i)
		return nil
	}
	return fault.Invalidf("no variant is called %q: use sequenced, one-bit or bare-ack", text)
}

func (v Variant) known() bool { return int(v) < len(variantNames) }

// after returns the tag that follows tag.
func (v Variant) after(tag uint64) uint64 {
	if v == Sequenced {
		return tag + 1
	}
	return tag ^ 1
}

// ErrRestarted means that the other end was replaced by one that knows nothing
// of the transfer so far. Open a new end to start again.
var ErrRestarted = fault.New("abp-restarted", "the other end restarted")

// A message is what one tag carries: data, or the mark that no more follows.
type message struct {
	data []byte
	last bool
}

// sending is the sender's state machine. Each run of an end has its own
// nonzero incarnation; peer is zero until the receiver's is known.
type sending struct {
	variant    Variant
	self, peer uint64
	tag        uint64
	queue      []message
}

func newSending(variant Variant, self uint64) sending {
	return sending{variant: variant, self: self, tag: 1}
}

// repeat returns the frame that the sender is to put on the link now, if any.
func (s *sending) repeat() (frame, bool) {
	f := frame{header: header{Kind: kindHello, Variant: s.variant, From: s.self, To: s.peer}}
	if len(s.queue) == 0 {
		return frame{}, false
	}
	if s.peer != 0 {
		f.Kind, f.Tag, f.data = kindData, s.tag, s.queue[0].data
		if s.queue[0].last {
			f.Kind = kindEnd
		}
	}
	return f, true
}

// receive takes a frame from the receiver, and reports whether repeat now has
// something new to say.
func (s *sending) receive(f frame) (advanced bool, err error) {
	switch {
	case f.To != s.self:
		return false, nil
	case s.peer == 0 && f.Kind == kindWelcome:
		s.peer = f.From
		return true, nil
	case s.peer != 0 && f.From != s.peer:
		return false, ErrRestarted
	case f.Kind == kindAck && len(s.queue) > 0 && (f.Tag == s.tag || s.variant == BareAck):
		s.queue = s.queue[1:]
		s.tag = s.variant.after(s.tag)
		return true, nil
	}
	return false, nil
}

// receiving is the receiver's state machine. It belongs to the first sender
// that addresses it by its incarnation, which no older frame can do.
type receiving struct {
	variant    Variant
	self, peer uint64
	tag        uint64
}

// receive takes a frame from a sender. It returns the message to deliver and
// the frame to answer with, either of which may be nil.
func (r *receiving) receive(f frame) (deliver *message, answer *frame, err error) {
	switch {
	case r.peer != 0 && f.From != r.peer:
		return nil, nil, ErrRestarted
	case f.To != r.self:
		// This greets a new sender, and tells an old one that its receiver is gone.
		return nil, &frame{header: header{Kind: kindWelcome, From: r.self, To: f.From}}, nil
	case f.Kind != kindData && f.Kind != kindEnd:
		return nil, nil, nil
	}
	r.peer, r.variant = f.From, f.Variant
	if f.Tag == r.variant.after(r.tag) {
		r.tag = f.Tag
		deliver = &message{data: f.data, last: f.Kind == kindEnd}
	}
	ack := r.ack()
	return deliver, &ack, nil
}

// repeat returns the acknowledgement that the receiver keeps sending unasked.
func (r *receiving) repeat() (frame, bool) {
	return r.ack(), r.peer != 0 && r.variant != BareAck
}

func (r *receiving) ack() frame {
	f := frame{header: header{Kind: kindAck, From: r.self, To: r.peer}}
	if r.variant != BareAck {
		f.Tag = r.tag
	}
	return f
}
