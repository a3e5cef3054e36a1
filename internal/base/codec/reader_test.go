package codec

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/testkit/property"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func oracle(v any) Raw {
	var out bytes.Buffer
	e := msgpack.NewEncoder(&out)
	e.UseCompactInts(true)
	e.SetSortMapKeys(true)
	if err := e.Encode(v); err != nil {
		panic(err)
	}
	return Raw(out.String())
}

func TestBoundariesAgreeWithOracle(t *testing.T) {
	values := []any{nil, true, false, uint64(math.MaxUint64), int64(math.MinInt64), 1.5, time.Time{}}
	for shift := range 63 {
		n := int64(1) << shift
		values = append(values, n-1, n, -n, -n-1, time.Unix(n>>20, 0), time.Unix(n>>20, 1))
	}
	for _, n := range []int{0, 15, 16, 31, 32, 255, 256, 65535, 65536} {
		values = append(values, strings.Repeat("x", n), make([]byte, n), make([]bool, n))
	}
	for _, v := range values {
		got := must(Marshal(v))
		if want := oracle(v); got != want {
			t.Errorf("%.40v: wrote %.20x, the oracle %.20x", v, got, want)
		}
		if err := Check(string(got), 1); err != nil {
			t.Errorf("%.40v: %v", v, err)
		}
	}
}

func TestValuesAgreeWithOracle(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		v := property.Fields().Draw(t, "v")
		ours := must(Marshal(v))
		if want := oracle(v); ours != want {
			t.Fatalf("wrote %x, the oracle %x", ours, want)
		}
		var theirs any
		if err := msgpack.Unmarshal([]byte(ours), &theirs); err != nil {
			t.Fatal(err)
		}
		loose := Raw(must(msgpack.Marshal(v))) // Wide ints, keys in any order.
		if got := must(Decode[any](loose)); !reflect.DeepEqual(got, v) {
			t.Fatalf("read %v", got)
		}
		r := NewReader(string(loose))
		if got := r.Canonical(0); got != ours {
			t.Fatalf("canonical form %x, want %x (%v)", got, ours, r.Err())
		}
		if got := must(Decode[any](must(FromJSON(must(AppendJSON(nil, ours)))))); !reflect.DeepEqual(got, v) {
			t.Fatalf("through JSON: %v", got)
		}
	})
}

func nested(depth int) string { return strings.Repeat("\x91", depth) + "\x01" }

var malformed = map[string]string{
	"empty": "", "unused byte": "\xc1", "trailing": "\x01\x01", "short int": "\xcd\x01", "short text": "\xa3ab",
	"huge array": "\xdd\xff\xff\xff\xff", "huge map": "\xdf\xff\xff\xff\xff", "huge text": "\xdb\xff\xff\xff\xff",
	"missing value": "\x82\xa1a\x01\x01", "time size": "\xd4\xff\x00", "time nanoseconds": "\xd7\xff\xff\xff\xff\xff\x00\x00\x00\x00",
}

func TestCheck(t *testing.T) {
	for name, data := range malformed {
		if err := Check(data, MaxDepth); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := Check(nested(MaxDepth), MaxDepth); err != nil {
		t.Error(err)
	}
	for _, depth := range []int{MaxDepth + 1, 4 << 20} {
		_, decodeErr := Decode[any](Raw(nested(depth)))
		for _, err := range []error{Check(nested(depth), MaxDepth), decodeErr} {
			if !errors.Is(err, fault.ErrLimit) || !strings.Contains(err.Error(), "nesting") {
				t.Errorf("depth %d: %v", depth, err)
			}
		}
	}
}

func TestReaderKeepsFirstError(t *testing.T) {
	r := NewReader(string(must(Marshal([]any{nil, "x", 7}))))
	if r.Array() != 3 || r.Int() != 0 || r.Err() != nil {
		t.Fatalf("nil should read as zero: %v", r.Err())
	}
	if r.Bool() || r.Int() != 0 || r.Raw() != "" || r.Err().Error() != "want bool, got text" {
		t.Errorf("after a mismatch: %v", r.Err())
	}
}

func TestNumbersCompareExactly(t *testing.T) {
	numbers := map[*big.Float]Number{}
	for _, n := range []int64{math.MinInt64, math.MinInt64 + 1, -1, 0, 1 << 53, 1<<53 + 1, math.MaxInt64 - 1, math.MaxInt64} {
		numbers[new(big.Float).SetInt64(n)] = IntNumber(n)
	}
	for _, f := range []float64{-1e19, -(1 << 63), -0.5, math.Copysign(0, -1), 0.5, 1 << 53, 1 << 63, 1e300} {
		numbers[big.NewFloat(f)] = FloatNumber(f)
	}
	for x, n := range numbers {
		for y, m := range numbers {
			if want := x.Cmp(y); n.Compare(m) != want || (n == m) != (want == 0) {
				t.Errorf("%v against %v: %d, want %d", x, y, n.Compare(m), want)
			}
		}
	}
}

func TestParseNumber(t *testing.T) {
	for s, want := range map[string]float64{"7": 7, "+007": 7, "-3.30": -3.3, ".5": 0.5, "5.": 5, "1E+3": 1000} {
		if n, ok := ParseNumber(s); !ok || n != FloatNumber(want) {
			t.Errorf("%q: %v, %v", s, n, ok)
		}
	}
	for _, s := range []string{"", "-", ".", "1e", "0x10", "1_0", "NaN", "+Inf", "1e999", "1.2.3", " 1", "--1"} {
		if n, ok := ParseNumber(s); ok {
			t.Errorf("%q read as %v", s, n)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, data := range malformed {
		f.Add(data)
	}
	f.Add(string(must(Marshal(sample()))))
	f.Fuzz(func(t *testing.T, data string) {
		_, _ = Decode[record](Raw(data))
		r := NewReader(data)
		r.Skip()
		if err := Check(data, math.MaxInt); (err == nil) != (r.End() == nil) {
			t.Fatalf("Check says %v, Skip %v", err, r.Err())
		}
		r = NewReader(data)
		canonical := r.Canonical(0)
		if r.End() != nil {
			return
		}
		if strings.Contains(data, "$ext") {
			return // What a registered extension writes back is its own affair.
		}
		if again := Portable(must(Marshal(must(Decode[any](canonical))))); again != canonical {
			t.Fatalf("canonical %x, but marshals as %x", canonical, again)
		}
	})
}
