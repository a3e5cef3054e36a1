package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/tuple"
)

// A Stamp orders the states of one item alike everywhere. Counter and Nonce
// name an incarnation, which is one run of one holder; Version counts its changes.
type Stamp struct {
	Counter, Nonce, Version uint64
}

// Compare is positive if s is the later state.
func (s Stamp) Compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Counter, other.Counter), cmp.Compare(s.Nonce, other.Nonce), cmp.Compare(s.Version, other.Version))
}

// SameIncarnation reports whether both states come from one run of one holder.
func (s Stamp) SameIncarnation(other Stamp) bool {
	return s.Counter == other.Counter && s.Nonce == other.Nonce
}

// A Record is one state of an item. It is not changed once it is shared.
type Record struct {
	Item
	Stamp Stamp
	// Home is the registrar that keeps a detached item, and otherwise zero.
	Home uuid.UUID
}

const recordFields = 9

var tuples = codec.For[tuple.Tuple]()

// On the wire a record is
// [id, counter, nonce, version, home or nil, [types], name, [protocol, addr, ...], [attributes]].
func init() {
	codec.Define(codec.Codec[Record]{
		Append: func(b []byte, r Record) ([]byte, error) { return r.append(b) },
		Read:   readKeptRecord,
	})
}

// readKeptRecord reads a record that may be kept. One copy serves all of its strings.
func readKeptRecord(r *codec.Reader, record *Record) { r.Within(func() { readRecord(r, record) }) }

// ReadItems reads a list of records, and keeps only their items.
func ReadItems[I any](r *codec.Reader, convert func(Item) I) []I {
	n := r.Array()
	if n > r.Len()/(1+recordFields) {
		r.Fail(fault.Invalidf("%d bytes cannot hold %d items", r.Len(), n))
		return nil
	}
	items := make([]I, n)
	var record Record
	for i := 0; i < n && r.Err() == nil; i++ {
		readKeptRecord(r, &record)
		items[i] = convert(record.Item)
	}
	return items
}

func (r *Record) append(b []byte) (_ []byte, err error) {
	b = codec.AppendUUID(codec.AppendArray(b, recordFields), r.ID)
	b = codec.AppendUint(codec.AppendUint(codec.AppendUint(b, r.Stamp.Counter), r.Stamp.Nonce), r.Stamp.Version)
	if r.Home == uuid.Nil {
		b = codec.AppendNil(b)
	} else {
		b = codec.AppendUUID(b, r.Home)
	}
	b = codec.AppendArray(b, len(r.Types))
	for _, name := range r.Types {
		b = codec.AppendString(b, name)
	}
	b = codec.AppendArray(codec.AppendString(b, r.Name), 2*len(r.Endpoints))
	for _, e := range r.Endpoints {
		b = codec.AppendString(codec.AppendString(b, e.Protocol), e.Addr)
	}
	b = codec.AppendArray(b, len(r.Attributes))
	for _, attribute := range r.Attributes {
		if b, err = tuples.Append(b, attribute); err != nil {
			return b, err
		}
	}
	return b, nil
}

func readRecord(r *codec.Reader, record *Record) {
	room := new(usualLists)
	readRecordIn(r, record, room.types[:], room.endpoints[:], room.attributes[:])
}

// readRecordIn puts each list in the room given for it, if it fits.
func readRecordIn(r *codec.Reader, record *Record, types []string, endpoints []Endpoint, attributes []tuple.Tuple) {
	fields := r.Array()
	if fields < recordFields {
		r.Fail(fault.Invalidf("an item is an array of %d elements, not %d", recordFields, fields))
	}
	record.ID = r.UUID()
	record.Stamp = Stamp{r.Uint(), r.Uint(), r.Uint()}
	record.Home = r.UUID()
	record.Types = sized(r, types, r.Array(), "service types", maxTypes)
	for i := range record.Types {
		record.Types[i] = r.Text()
	}
	record.Name = r.Text()
	halves := r.Array()
	if halves%2 != 0 {
		r.Fail(fault.Invalidf("endpoints come in pairs of protocol and address"))
	}
	record.Endpoints = sized(r, endpoints, halves/2, "endpoints", maxEndpoints)
	for i := range record.Endpoints {
		record.Endpoints[i] = Endpoint{r.Text(), r.Text()}
	}
	record.Attributes = sized(r, attributes, r.Array(), "attribute tuples", maxAttributes)
	for i := range record.Attributes {
		tuples.Read(r, &record.Attributes[i])
	}
	for range fields - recordFields {
		r.Skip()
	}
}

func sized[T any](r *codec.Reader, room []T, n int, limit string, most int) []T {
	if n > most {
		r.Fail(fault.Limit(limit, n, most))
	}
	if r.Err() != nil {
		return nil
	}
	return listIn(room, n)
}

// Encode validates the record, drops repeats from its lists, and returns its encoding.
func (r *Record) Encode() (codec.Raw, error) {
	if err := r.Validate(); err != nil {
		return "", err
	}
	r.Types, r.Endpoints, r.Attributes = collect.Distinct(r.Types), collect.Distinct(r.Endpoints), collect.Distinct(r.Attributes)
	encoded, err := codec.Build(r.append)
	if len(encoded) > MaxItemSize {
		return "", fault.Limit("item size", len(encoded), MaxItemSize)
	}
	return encoded, err
}

// Decode reads a record that is to be kept, and gives it memory of its own.
func Decode(raw codec.Raw) (record Record, err error) {
	own, err := copyToKeep(raw)
	if err != nil {
		return Record{}, err
	}
	r := codec.NewReader(own)
	readRecord(&r, &record)
	return record, r.End()
}

func copyToKeep(record codec.Raw) (string, error) {
	if len(record) > MaxItemSize {
		return "", fault.Limit("item size", len(record), MaxItemSize)
	}
	return strings.Clone(string(record)), nil
}

// HasRepeats reports whether Encode would drop anything.
func (r *Record) HasRepeats() bool {
	return len(collect.Distinct(r.Types)) < len(r.Types) || len(collect.Distinct(r.Endpoints)) < len(r.Endpoints) ||
		len(collect.Distinct(r.Attributes)) < len(r.Attributes)
}

// WithoutLoopback returns the record as other machines should see it.
func (r Record) WithoutLoopback() Record {
	r.Endpoints = slices.DeleteFunc(slices.Clone(r.Endpoints), Endpoint.IsLoopback)
	return r
}
