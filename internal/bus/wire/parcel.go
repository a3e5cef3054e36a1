// Package wire defines what bus clients, daemons and routers say to each other.
//
// Messages travel in parcels and stay encoded from publisher to subscriber. A
// set of a parcel's messages is a bit mask, so a daemon sorts and queues them
// without copying any.
package wire

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"math/bits"
	"unsafe"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
)

const (
	// ParcelMessages is the most messages in a parcel: one for each bit of a mask.
	ParcelMessages = 64
	// ParcelBytes is the size at which a parcel takes no further message.
	ParcelBytes = 16 << 10
	// MaxBody bounds the encoded fields of one message.
	MaxBody = 1 << 20
	// MaxVia bounds the path of a message or an interest. Each router adds two entries.
	MaxVia = 32

	maxRecords = ParcelBytes + MaxBody + 1<<10
)

// A Parcel is some of 64 consecutive messages from one source.
type Parcel struct {
	Source uuid.UUID
	// First is the source's number for the message at bit 0.
	First uint64
	// Mask has a bit for each message that Records holds.
	Mask uint64
	// Late marks the messages that later ones from their source have overtaken.
	Late uint64
	// Via lists the daemons and routers that passed the parcel on from other LANs.
	Via []uint64
	// Picks says which members of work-sharing groups get which messages.
	Picks []Pick
	// Records holds the messages, as written by AppendRecord.
	Records string
	// Notice is set in a parcel that has no messages, but tells of lost ones.
	Notice *Notice
}

// A Pick gives some of a parcel's messages to one member of a group.
type Pick struct{ Member, Mask uint64 }

// A Loss counts the messages that may have been lost.
type Loss struct {
	Count uint64 `djinn:"count,omitempty"`
	// Unknown says that there may be more than Count.
	Unknown bool `djinn:"unknown,omitempty"`
}

// A Notice passes a router's loss on to the subscribers behind it.
type Notice struct {
	Loss     Loss
	Patterns []string
}

// A Record is one message in a parcel.
type Record struct {
	Subject, Reply string
	Body           codec.Raw
}

// Check says why the message cannot be published.
func (r Record) Check() error {
	if len(r.Body) > MaxBody {
		return fault.Limit("message size", len(r.Body), MaxBody)
	}
	if r.Reply != "" {
		if err := subject.Check(r.Reply); err != nil {
			return fmt.Errorf("reply: %w", err)
		}
	}
	return subject.Check(r.Subject)
}

// SourceOf returns the source that a client's secret key entitles it to publish as.
func SourceOf(key uuid.UUID) uuid.UUID {
	sum := sha256.Sum256(key[:])
	return uuid.UUID(sum[:16])
}

// AppendRecord appends one message.
func AppendRecord(b []byte, r Record) []byte {
	return codec.AppendBytes(codec.AppendString(codec.AppendString(b, r.Subject), r.Reply), []byte(r.Body))
}

// ReadRecord reads what AppendRecord wrote.
func ReadRecord(r *codec.Reader) Record {
	return Record{Subject: r.Text(), Reply: r.Text(), Body: codec.Raw(r.Binary())}
}

// A Packer gathers a source's consecutive messages into parcels.
type Packer struct {
	Source uuid.UUID
	// Last is the number of the last message added.
	Last uint64

	records []byte
	count   int
}

// Add takes the next message, and reports whether it has filled the parcel.
func (p *Packer) Add(r Record) (full bool) {
	p.records = AppendRecord(p.records, r)
	p.Last++
	p.count++
	return p.count == ParcelMessages || len(p.records) >= ParcelBytes
}

// Size returns the bytes of the messages added since Seal.
func (p *Packer) Size() int { return len(p.records) }

// Seal returns the messages added since the last Seal.
func (p *Packer) Seal() Parcel { return p.seal(string(p.records), p.records) }

// SealInPlace is Seal without a copy. The parcel lies in *buffer, and is good until that
// changes. The packer goes on in what *buffer was.
func (p *Packer) SealInPlace(buffer *[]byte) Parcel {
	spare := *buffer
	*buffer = p.records
	return p.seal(unsafe.String(unsafe.SliceData(p.records), len(p.records)), spare)
}

// Fits reports whether the messages fill at least half of their buffer.
func (p *Packer) Fits() bool { return 2*len(p.records) >= cap(p.records) }

func (p *Packer) seal(records string, next []byte) Parcel {
	parcel := Parcel{Source: p.Source, First: p.Last - uint64(p.count) + 1, Mask: 1<<p.count - 1, Records: records}
	p.records, p.count = next[:0], 0
	return parcel
}

// Count returns the number of messages.
func (p *Parcel) Count() int { return bits.OnesCount64(p.Mask) }

// Messages yields each message with its place in the mask.
func (p *Parcel) Messages() iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		r := codec.NewReader(p.Records)
		for mask := p.Mask; mask != 0; mask &= mask - 1 {
			if !yield(bits.TrailingZeros64(mask), ReadRecord(&r)) {
				return
			}
		}
	}
}

// Select returns p with only the messages in mask.
func (p *Parcel) Select(mask uint64) Parcel {
	part := *p
	if part.Mask &= mask; part.Mask == p.Mask {
		return part
	}
	var records []byte
	r := codec.NewReader(p.Records)
	for left := p.Mask; left&mask != 0; left &= left - 1 {
		start := len(p.Records) - r.Len()
		if ReadRecord(&r); left&-left&mask != 0 {
			records = append(records, p.Records[start:len(p.Records)-r.Len()]...)
		}
	}
	part.Records = string(records)
	return part
}

// Check passes each message to visit, and reports whether the parcel is well formed.
func (p *Parcel) Check(visit func(place int, record Record)) error {
	switch {
	case len(p.Records) > maxRecords:
		return fault.Limit("parcel size", len(p.Records), maxRecords)
	case len(p.Via) > MaxVia:
		return fault.Limit("routers on a path", len(p.Via)/2, MaxVia/2)
	case p.Mask != 0 && (p.First == 0 || p.First > 1<<62 || p.Notice != nil):
		return fault.Invalidf("bad parcel: its messages need numbers from 1, and no notice")
	}
	r := codec.NewReader(p.Records)
	for mask := p.Mask; mask != 0; mask &= mask - 1 {
		record := ReadRecord(&r)
		if r.Err() != nil {
			break
		}
		if err := record.Check(); err != nil {
			return err
		}
		visit(bits.TrailingZeros64(mask), record)
	}
	if err := r.End(); err != nil {
		return fault.Invalidf("bad parcel: %w", err)
	}
	return nil
}

const parcelFields = 8

func init() { codec.Define(codec.Codec[Parcel]{Append: AppendParcel, Read: ReadParcel}) }

// AppendParcel appends p as [source, first, mask, late, via, picks, records, notice].
func AppendParcel(b []byte, p Parcel) ([]byte, error) {
	b = codec.AppendUUID(codec.AppendArray(b, parcelFields), p.Source)
	b = codec.AppendUint(codec.AppendUint(codec.AppendUint(b, p.First), p.Mask), p.Late)
	b = codec.AppendArray(b, len(p.Via))
	for _, hop := range p.Via {
		b = codec.AppendUint(b, hop)
	}
	b = codec.AppendArray(b, 2*len(p.Picks))
	for _, pick := range p.Picks {
		b = codec.AppendUint(codec.AppendUint(b, pick.Member), pick.Mask)
	}
	b = codec.AppendBytes(b, []byte(p.Records))
	if p.Notice == nil {
		return codec.AppendNil(b), nil
	}
	return codec.Append(b, p.Notice)
}

// ReadParcel reads what AppendParcel wrote.
func ReadParcel(r *codec.Reader, p *Parcel) {
	fields := r.Array()
	if fields < parcelFields {
		r.Fail(fault.Invalidf("a parcel is a list of %d values, not %d", parcelFields, fields))
	}
	*p = Parcel{Source: r.UUID(), First: r.Uint(), Mask: r.Uint(), Late: r.Uint()}
	for range r.Array() {
		p.Via = append(p.Via, r.Uint())
	}
	for range r.Array() / 2 {
		p.Picks = append(p.Picks, Pick{Member: r.Uint(), Mask: r.Uint()})
	}
	p.Records = r.Keep(r.Binary())
	if !r.Nil() {
		notice, err := codec.Decode[Notice](r.Raw())
		p.Notice = &notice
		r.Fail(err)
	}
	for range fields - parcelFields {
		r.Skip()
	}
}
