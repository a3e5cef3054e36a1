package bus

import (
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/bus/wire"
)

func TestAMessageCarriesInfinityAndHoldsOnlyItself(t *testing.T) {
	body, err := encode(map[string]any{"limit": math.Inf(1), "name": "lamp", "padding": strings.Repeat("x", 4096)})
	if err != nil {
		t.Fatal(err)
	}
	records := "subject" + string(body) + string(body)
	message := newMessage(&wire.Parcel{Records: records}, 0, wire.Record{Subject: records[:7], Body: codec.Raw(records[7 : 7+len(body)])})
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
