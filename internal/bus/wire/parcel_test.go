package wire

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
)

// fullParcel has 64 messages, each with its place as its subject.
func fullParcel() Parcel {
	packer := Packer{Source: uuid.UUID{1}, Last: 100}
	for i := 0; !packer.Add(Record{Subject: strconv.Itoa(i), Body: emptyBody}); i++ {
	}
	return packer.Seal()
}

func TestASelectionKeepsEachMessageInItsPlaceAcrossTheWire(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		a, b := rapid.Uint64().Draw(t, "a"), ^rapid.Uint64().Draw(t, "b")
		p := fullParcel()
		p.Via, p.Picks, p.Late = []uint64{a, b}, []Pick{{a, b}}, b
		p = p.Select(a)
		p = p.Select(b)
		raw, _ := codec.Marshal(p)
		got, err := codec.Decode[Parcel](raw)
		if err != nil || !reflect.DeepEqual(got, p) {
			t.Fatalf("%+v came back as %+v, %v", p, got, err)
		}
		var visited uint64
		err = got.Check(func(place int, record Record) {
			if visited |= 1 << place; record.Subject != strconv.Itoa(place) {
				t.Fatalf("message %s is at place %d", record.Subject, place)
			}
		})
		if err != nil || visited != a&b || got.First != 101 {
			t.Fatalf("it holds %b from %d, want %b: %v", visited, got.First, a&b, err)
		}
	})
}

func TestSourcesAreForgottenOnlyAfterLongSilence(t *testing.T) {
	var sources Sources[int]
	now := time.Unix(0, 0)
	quiet, busy := uuid.UUID{1}, uuid.UUID{2}
	*sources.Of(quiet, now), *sources.Of(busy, now) = 1, 2
	for i := range byte(10) {
		now = now.Add(Window)
		sources.Of(uuid.UUID{3, i}, now)
		sources.Of(busy, now)
	}
	if q, b := *sources.Of(quiet, now), *sources.Of(busy, now); q != 0 || b != 2 {
		t.Errorf("the quiet source has %d and the busy one %d", q, b)
	}
}

func FuzzParcel(f *testing.F) {
	for _, p := range []Parcel{fullParcel(), {Notice: &Notice{Loss: Loss{Count: 1}, Patterns: []string{">"}}}} {
		raw, _ := codec.Marshal(p)
		f.Add(string(raw), uint64(5))
	}
	f.Fuzz(func(t *testing.T, data string, mask uint64) {
		p, err := codec.Decode[Parcel](codec.Raw(data))
		if err != nil || p.Check(func(_ int, record Record) { _, _ = Named(record.Body) }) != nil {
			return
		}
		if part := p.Select(mask); part.Check(func(int, Record) {}) != nil || part.Mask != p.Mask&mask {
			t.Errorf("a part of a good parcel is bad: %+v", part)
		}
	})
}
