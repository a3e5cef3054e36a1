package codec_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
)

func TestALentValueIsWhatCanonicalGives(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		value := struct {
			Z, A map[string]any
			Gone *int
		}{Z: property.Fields().Draw(t, "z"), A: property.Fields().Draw(t, "a")}
		for _, v := range []any{value, value.A, math.NaN(), func() {}} {
			encoded, err := codec.Marshal(v)
			r := codec.NewReader(string(encoded))
			want, same := r.Canonical(0), false
			lent := codec.LendCanonical(v, func(got codec.Raw) { same = got == want })
			if exists := err == nil && r.End() == nil; lent != exists || same != exists {
				t.Fatalf("%v: lent %v, the same %v, want %v", v, lent, same, exists)
			}
		}
	})
}
