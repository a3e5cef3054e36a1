package catalog

import (
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/tuple"
)

// A Packed is a record that is kept only as its encoding, which takes half the memory of both forms.
type Packed struct {
	Encoded codec.Raw
	// canonical says that the attributes can be read where they are, with no check.
	canonical bool
}

// A Room is where a Packed is read, with no allocation for any but a large record.
// What was read there is good until the room is next used or released.
type Room struct {
	reader     codec.Reader
	record     Record
	types      [4]string
	endpoints  [16]Endpoint
	attributes [16]tuple.Tuple
}

var rooms = sync.Pool{New: func() any { return new(Room) }}

// BorrowRoom returns a Room, to be released.
func BorrowRoom() *Room { return rooms.Get().(*Room) }

// Release gives the room back.
func (room *Room) Release() { rooms.Put(room) }

func (room *Room) read(r codec.Reader) (*Record, error) {
	room.reader = r
	readRecordIn(&room.reader, &room.record, room.types[:], room.endpoints[:], room.attributes[:])
	return &room.record, room.reader.End()
}

// Pack reads a record that is to be kept, and gives it memory of its own.
func Pack(raw codec.Raw, room *Room) (Packed, *Record, error) {
	own, err := copyToKeep(raw)
	if err != nil {
		return Packed{}, nil, err
	}
	if _, err := room.read(codec.NewReader(own)); err != nil {
		return Packed{}, nil, err
	}
	checked := append(make([]tuple.Tuple, 0, len(room.attributes)), room.record.Attributes...)
	inPlace, _ := room.read(codec.NewTrustingReader(own))
	p := Packed{Encoded: codec.Raw(own), canonical: slices.Equal(inPlace.Attributes, checked)}
	copy(inPlace.Attributes, checked)
	return p, inPlace, nil
}

// Unpack reads the record in room.
func (p *Packed) Unpack(room *Room) *Record {
	r := codec.NewTrustingReader(string(p.Encoded))
	if !p.canonical {
		r = codec.NewReader(string(p.Encoded))
	}
	record, _ := room.read(r) // Pack has checked it
	return record
}

// Listing reads the item in room.
func (p *Packed) Listing(room *Room) *Item { return &p.Unpack(room).Item }

// Record returns the record, with lists of its own.
func (p *Packed) Record() Record {
	room := BorrowRoom()
	defer room.Release()
	record := *p.Unpack(room)
	record.Item = record.Clone()
	return record
}

// Satisfies reports whether test holds for the item, which it must not keep.
func (p *Packed) Satisfies(test func(*Item) bool) bool {
	room := BorrowRoom()
	defer room.Release()
	return test(p.Listing(room))
}

// Matches is [Query.Matches]. Every watcher asks it of every change, so most that fail are not read.
func (p *Packed) Matches(q *Query) bool {
	lacks := func(name string) bool { return !strings.Contains(string(p.Encoded), name) }
	if q.ID != uuid.Nil && q.ID != p.Head().ID || slices.ContainsFunc(q.Types, lacks) {
		return false
	}
	return p.Satisfies(q.Matches)
}

// SameItem reports whether both say the same, whatever their stamps.
func (p *Packed) SameItem(other *Packed) bool {
	return p.Satisfies(func(it *Item) bool { return other.Satisfies(it.Equal) })
}

// A Head is the start of a record.
type Head struct {
	ID    uuid.UUID
	Stamp Stamp
	Home  uuid.UUID
	// Type is the item's first.
	Type string
}

// Head reads no more than the start.
func (p *Packed) Head() (h Head) {
	r := codec.NewReader(string(p.Encoded))
	r.Array()
	h.ID, h.Stamp, h.Home = r.UUID(), Stamp{r.Uint(), r.Uint(), r.Uint()}, r.UUID()
	if r.Array() > 0 {
		h.Type = r.Text()
	}
	return h
}
