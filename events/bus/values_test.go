package bus

import (
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/djinn/djinn/internal/bus/wire"
)

func TestAMessageCarriesInfinityAndHoldsOnlyItself(t *testing.T) {
	body, err := encode(map[string]any{"limit": math.Inf(1), "name": "lamp", "padding": strings.Repeat("x", 4096)})
	if err != nil {
		t.Fatal(err)
	}
	var packer wire.Packer
	packer.Add(wire.Record{Subject: "subject", Body: body})
	packer.Add(wire.Record{Subject: "subject", Body: body})
	var r reader
	r.load(wire.Delivery{Parcels: []wire.Parcel{packer.Seal()}})
	message, _, _ := r.next()
	records := r.parcel.Records
	var fields struct{ Limit float64 }
	if err := message.Decode(&fields); err != nil || !math.IsInf(fields.Limit, 1) {
		t.Errorf("got %v, %v", fields, err)
	}
	name, _ := message.Get("name")
	for part, whole := range map[string]string{message.Subject: records, string(message.body): records, name.String(): string(message.body)} {
		if uintptr(unsafe.Pointer(unsafe.StringData(part)))-uintptr(unsafe.Pointer(unsafe.StringData(whole))) < uintptr(len(whole)) {
			t.Errorf("%.20q holds what it came in", part)
		}
	}
}
