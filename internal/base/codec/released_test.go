package codec

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// A pixel and a grade have encodings of their own, but their kinds carry them whole.
type pixel struct {
	X, Y int
	mu   sync.Mutex
}

func (p *pixel) MarshalBinary() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return []byte{byte(p.X), byte(p.Y)}, nil
}

func (p *pixel) UnmarshalBinary(b []byte) error { p.X, p.Y = int(b[0]), int(b[1]); return nil }

type grade int

func (g grade) EncodeMsgpack(e *msgpack.Encoder) error { return e.EncodeString(fmt.Sprint(int(g))) }

func (g *grade) DecodeMsgpack(d *msgpack.Decoder) error {
	s, err := d.DecodeString()
	if err == nil {
		_, err = fmt.Sscan(s, (*int)(g))
	}
	return err
}

// A stamped overrides the text of what it embeds.
type stamped struct {
	time.Time
	Unit string
}

func (s stamped) MarshalText() ([]byte, error) { return []byte(s.Unit), nil }

func (s *stamped) UnmarshalText(text []byte) error { s.Unit = string(text); return nil }

type guarded struct {
	sync.Mutex
	Lock     sync.RWMutex
	Renamed  int    `msgpack:"other"`
	Both     int    `djinn:"both" msgpack:"-"`
	Callback func() `djinn:",omitempty"`
	Index    *map[int]int
}

func releasedValues() []any {
	return []any{
		sample(), &pixel{X: 1, Y: 2}, grade(3), stamped{Unit: "s"}, struct{ time.Time }{time.Unix(5, 0).UTC()},
		&guarded{Renamed: 1, Both: 2}, url.URL{Scheme: "http", Host: "a", Path: "/b"}, big.NewInt(-7),
		[]int64{-1, -33, -129, -32769, math.MinInt64, 128, 256, 65536, 1 << 32, 0, 0, 0, 0, 0, 0, 0},
		[]float32{0.1, float32(math.Inf(-1))}, []time.Time{time.Unix(1, 0).UTC(), time.Unix(1, 1).UTC(), time.Unix(-1, 1).UTC()},
	}
}

// The file has a line for each of releasedValues, as the codec of commit 49bf6d9 wrote it.
func TestReleasedBytesStayTheSame(t *testing.T) {
	lines := strings.Fields(string(must(os.ReadFile("testdata/49bf6d9.hex"))))
	if len(lines) != len(releasedValues()) {
		t.Fatalf("%d lines for %d values", len(lines), len(releasedValues()))
	}
	for i, v := range releasedValues() {
		want := Raw(must(hex.DecodeString(lines[i])))
		if got, err := Marshal(v); got != want {
			t.Errorf("%T: wrote %x, %v; want %x", v, got, err, want)
		}
		back := reflect.New(reflect.TypeOf(v))
		if err := Unmarshal(want, back.Interface()); err != nil || !reflect.DeepEqual(back.Elem().Interface(), v) {
			t.Errorf("%T: read %v, %v", v, back.Elem(), err)
		}
	}
}
