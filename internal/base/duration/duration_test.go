package duration

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		0:                       {"0", "0s", "0d"},
		48 * time.Hour:          {"2d", "48h", "2 days", " 2D\r\n", "+2d", "1d24h", "1 day, 24 hours", "2\u00a0days"},
		-36 * time.Hour:         {"-1.5d", "-1d12h"},
		90 * time.Minute:        {"1h30m", "1h 30min", "1.5 Hours", ".0625d"},
		252 * time.Hour:         {"1w3d12h", "1.5 weeks"},
		31 * day:                {"1 month"},
		day + time.Nanosecond:   {"1d1ns"},
		1500 * time.Microsecond: {"1.5 ms", "1ms 500µs"},
		math.MaxInt64:           {"106751d23h47m16.854775807s"},
	} {
		for _, text := range texts {
			if got, ok := Parse(text); !ok || got != want {
				t.Errorf("%q gives %v, %v, want %v", text, got, ok, want)
			}
		}
	}
	for _, text := range []string{
		"", " ", "-", "5", "d", ".d", "1h30", "1 2h", "1,5h", "1.2.3h", "1e3s", "1d,", "1d-1h", "--1d", "-+1d", "1M", "1y", "2 dys", "forever",
		"106752d", "106751d24h", "99999999999999999999w", strings.Repeat("15250w", 2),
	} {
		if got, ok := Parse(text); ok {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestSpacesAndCaseChangeNoValue(t *testing.T) {
	random, respell := rand.New(rand.NewPCG(1, 2)), strings.NewReplacer("h", " H ", "ms", " ms", "m", " min ")
	for range 1000 {
		want := time.Duration(random.Int64() >> random.IntN(63))
		if got, ok := Parse(respell.Replace(want.String())); !ok || got != want {
			t.Fatalf("%v gives %v, %v", want, got, ok)
		}
	}
}
