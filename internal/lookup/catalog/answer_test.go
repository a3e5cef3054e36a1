package catalog

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/tuple"
)

type details struct{ Zone, Tier, Notes string }

func encodedRecords(t testing.TB, n int) codec.Raw {
	var records []Record
	for i := range n {
		records = append(records, Record{Stamp: Stamp{Counter: 1 << 40, Nonce: 1 << 63, Version: 1}, Item: Item{
			ID: uuid.UUID{1, byte(i)}, Types: []string{"printer"}, Name: fmt.Sprint("service-", 1000+i),
			Endpoints:  []Endpoint{{Protocol: "tcp", Addr: "192.0.2.1:631"}},
			Attributes: tuple.Of(details{"zone-1", "tier-1", strings.Repeat("n", 170)}),
		}})
	}
	encoded, err := codec.Marshal(records)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func readItems(encoded codec.Raw) ([]Item, error) {
	r := codec.NewKeepingReader(string(encoded))
	items := ReadItems(&r, func(it Item) Item { return it })
	return items, r.End()
}

func TestItemsAreReadAndRefusedAsTheirRecordsAre(t *testing.T) {
	refused := 0
	compare := func(encoded codec.Raw) {
		t.Helper()
		want, wantErr := codec.Decode[[]Record](encoded)
		got, err := readItems(encoded)
		if err != nil {
			refused++
		} else if wantErr != nil || !reflect.DeepEqual(got, collect.Map(want, func(r Record) Item { return r.Item })) {
			t.Fatalf("%q is read as %v, but with stamps as %v (%v)", encoded, got, want, wantErr)
		}
	}
	whole := encodedRecords(t, 4)
	if compare(whole); refused > 0 {
		t.Fatal("good records were refused")
	}
	for at := range len(whole) {
		compare(whole[:at])
		for _, code := range []codec.Raw{"\x00", "\x91", "\xc0", "\xc1", "\xdd"} {
			compare(whole[:at] + code + whole[at+1:])
		}
	}
	if refused < 2*len(whole) {
		t.Errorf("only %d damaged lists were refused", refused)
	}
}

func BenchmarkReadItems(b *testing.B) {
	encoded := encodedRecords(b, 100)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := readItems(encoded); err != nil {
			b.Fatal(err)
		}
	}
}
