package catalog

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
	"github.com/djinn/djinn/tuple"
)

func wantPacked(t rapid.TB, encoded codec.Raw, want Record) Packed {
	t.Helper()
	room := BorrowRoom()
	defer room.Release()
	p, read, err := Pack(encoded, room)
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Record(); !read.Equal(&want.Item) || !got.Equal(&want.Item) || got.Stamp != want.Stamp || got.Home != want.Home {
		t.Errorf("got %+v and then %+v, want %+v", read, got, want)
	}
	if head := p.Head(); head != (Head{want.ID, want.Stamp, want.Home, want.Types[0]}) {
		t.Errorf("the head of %+v is %+v", want, head)
	}
	return p
}

func TestAPackedRecordReadsAsItWas(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		record := Record{Item: *drawItem(t), Stamp: Stamp{rapid.Uint64().Draw(t, "counter"), 2, 3}, Home: someID.Draw(t, "home")}
		for i := range rapid.IntRange(0, 20).Draw(t, "more") { // past what a Room holds
			record.Types = append(record.Types, fmt.Sprint("type-", i))
			record.Endpoints = append(record.Endpoints, Endpoint{"tcp", fmt.Sprint("host:", i+1)})
			record.Attributes = append(record.Attributes, tuple.Must("More", tuple.Fields{"n": i}))
		}
		encoded, err := record.Encode()
		if err != nil {
			t.Fatal(err)
		}
		p, q := wantPacked(t, encoded, record), drawQuery(t)
		if got := p.Matches(q); got != q.Matches(&record.Item) {
			t.Errorf("%+v matches %+v only in one form; packed: %v", q, record, got)
		}
	})
}

func TestAPackedAttributeReadsCanonicalHoweverItCame(t *testing.T) {
	record := Record{Item: Item{Types: []string{"a"}, Attributes: []tuple.Tuple{tuple.Must("T", tuple.Fields{"x": 1, "y": 2})}}}
	encoded, err := record.Encode()
	unsorted := strings.Replace(string(encoded), "\xa1x\x01\xa1y\x02", "\xa1y\x02\xa1x\xcc\x01", 1)
	if err != nil || unsorted == string(encoded) {
		t.Fatalf("the record is %q: %v", encoded, err)
	}
	wantPacked(t, codec.Raw(unsorted), record)
}
