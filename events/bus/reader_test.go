package bus

import (
	"fmt"
	"testing"

	"github.com/djinn/djinn/internal/bus/wire"
)

func TestAReaderDropsRepeatsAndReportsWhatWasOvertaken(t *testing.T) {
	parcel := func(first, last, late uint64) wire.Parcel {
		packer := wire.Packer{Last: first - 1}
		for packer.Last < last {
			packer.Add(wire.Record{Subject: "n"})
		}
		p := packer.Seal()
		p.Late = late
		return p
	}
	var r reader
	r.load(wire.Delivery{Parcels: []wire.Parcel{parcel(1, 2, 0), parcel(2, 3, 0), parcel(6, 6, 0), parcel(3, 4, 0b10)}})
	var got string
	for m, ok, err := r.next(); ok; m, ok, err = r.next() {
		got += fmt.Sprintf("%d %v, ", m.Seq, err)
	}
	if want := "1 <nil>, 2 <nil>, 3 <nil>, 6 <nil>, 0 1 message may have been lost, "; got != want {
		t.Errorf("got %s", got)
	}
}
