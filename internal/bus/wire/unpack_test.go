package wire

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
)

func TestUnpackedRecordsAreWholeAndHoldNoLargeFrame(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var packer Packer
		var want []Record
		for i, size := range rapid.SliceOfN(rapid.OneOf(rapid.IntRange(0, 400), rapid.IntRange(900, 9000)), 1, 20).Draw(t, "sizes") {
			letter := string(rune('a' + i))
			want = append(want, Record{"s." + letter, strings.Repeat(letter, i%3), codec.Raw(strings.Repeat(letter, size))})
			packer.Add(want[i])
		}
		p := packer.Seal()
		frame := len(p.Records)
		records := p.Unpack(frame)
		for _, want := range want {
			got := records.Next()
			if got != want {
				t.Fatalf("got %.20q, want %.20q", got, want)
			}
			for _, part := range []string{got.Subject, got.Reply, string(got.Body)} {
				offset := uintptr(unsafe.Pointer(unsafe.StringData(part))) - uintptr(unsafe.Pointer(unsafe.StringData(p.Records)))
				if part != "" && offset < uintptr(frame) && frame > codec.SharedSize && len(part) < frame*3/4 {
					t.Fatalf("%d bytes hold on to %d", len(part), frame)
				}
			}
		}

		lent := []byte(p.Records)
		p.Records = unsafe.String(unsafe.SliceData(lent), len(lent))
		records = p.Unpack((&Delivery{Parcels: []Parcel{p}, Return: func() {}}).FrameSize())
		var got []Record
		for range want {
			got = append(got, records.Next())
		}
		if clear(lent); !slices.Equal(got, want) {
			t.Fatal("records changed with a frame that was returned")
		}
	})
}
