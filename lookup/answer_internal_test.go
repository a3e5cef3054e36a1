package lookup

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/tuple"
)

type details struct{ Zone, Tier, Notes string }

func encodedAnswer(t testing.TB, n int) codec.Raw {
	found := answer{Total: n}
	for i := range n {
		found.Records = append(found.Records, catalog.Record{Stamp: catalog.Stamp{Counter: 1 << 40, Nonce: 1 << 63, Version: 1}, Item: catalog.Item{
			ID: uuid.UUID{1, byte(i)}, Types: []string{"printer"}, Name: fmt.Sprint("service-", 1000+i),
			Endpoints:  []Endpoint{{Protocol: "tcp", Addr: "192.0.2.1:631"}},
			Attributes: tuple.Of(details{"zone-1", "tier-1", strings.Repeat("n", 170)}),
		}})
	}
	encoded, err := codec.Marshal(found)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestASoleAnswerIsReadAndRefusedAsAnyOther(t *testing.T) {
	refused := 0
	compare := func(encoded codec.Raw) {
		t.Helper()
		want, wantErr := codec.Decode[answer](encoded)
		got, err := codec.Decode[soleAnswer](encoded)
		if err != nil {
			refused++
		}
		if wantErr != nil && err == nil || err == nil && (got.Total != want.Total || !reflect.DeepEqual(got.Records.sorted(), itemsOf(want.Records))) {
			t.Fatalf("%q is read as %v (%v), but with stamps as %v (%v)", encoded, got, err, want, wantErr)
		}
	}
	whole := encodedAnswer(t, 4)
	if compare(whole); refused > 0 {
		t.Fatal("a good answer was refused")
	}
	for at := 1; at < len(whole); at++ {
		compare(whole[:at])
		for _, code := range []codec.Raw{"\x00", "\x91", "\xc0", "\xc1", "\xdd"} {
			compare(whole[:at] + code + whole[at+1:])
		}
	}
	if refused < 2*len(whole) {
		t.Errorf("only %d damaged answers were refused", refused)
	}
}

func BenchmarkAnswer(b *testing.B) {
	encoded := encodedAnswer(b, 100)
	found, _ := codec.Decode[soleAnswer](encoded)
	b.Run("Items", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := codec.Decode[soleAnswer](encoded); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("Attributes", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			for _, it := range found.Records {
				if _, ok := Attribute[details](it); !ok {
					b.Fatal("no details")
				}
			}
		}
	})
}
