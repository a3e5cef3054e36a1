// Package property runs seeded property tests and generates values for them.
package property

import (
	"flag"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// Fields generates the fields of a tuple, in the Go types that decoding gives.
func Fields() *rapid.Generator[map[string]any] { return fields(2) }

func fields(depth int) *rapid.Generator[map[string]any] {
	name := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"$bytes", "$time", "$$time", "a.b"}))
	return rapid.MapOfN(name, value(depth), 0, 18)
}

func value(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Bool().AsAny(),
		rapid.Int64().AsAny(),
		rapid.Float64().AsAny(),
		rapid.String().AsAny(),
		rapid.SliceOfN(rapid.Byte(), 1, 300).AsAny(),
		rapid.Custom(func(t *rapid.T) any {
			sec := rapid.Int64Range(-1<<35, 1<<37).Draw(t, "sec")
			return time.Unix(sec, rapid.Int64Range(0, 1e9-1).Draw(t, "nsec")).UTC()
		}),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(value(depth-1), 1, 18).AsAny(), fields(depth-1).AsAny())
	}
	return rapid.OneOf(kinds...)
}

// Confusable generates values from a small set in which many are equal under
// one matching rule or another, and many only look it.
func Confusable() *rapid.Generator[any] {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	scalar := rapid.SampledFrom([]any{
		3, 3.0, "3", "3.0", "03", "3e0", 1.1, "1.1", "1.10", 0, "-0.0", int64(1 << 53), int64(1<<53 + 1), float64(1 << 53), 1e30, "1e+30",
		true, "true", false, "", "x", " x", `"x"`, "=", noon, "2026-01-02T12:00:00Z", "2026-01-02T13:00:00+01:00",
		[]byte("x"), [16]byte{15: 0xa}, "00000000-0000-0000-0000-00000000000A", map[string]int{"a": 3}, []int{3},
	})
	return rapid.OneOf(scalar, scalar, rapid.SliceOfN(scalar, 0, 3).AsAny())
}
