package codec

import (
	"errors"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/internal/base/fault"
)

type base struct{ Level, Hidden int8 }

type Extra struct{ Note string }

type record struct {
	base
	*Extra
	Hidden   string
	ID       uuid.UUID
	HTTPPort uint16
	Ratio    float32
	Tags     []string `djinn:"labels,omitempty"`
	Secret   string   `djinn:"-"`
	Data     []byte
	At       time.Time
	Wait     time.Duration
	Addr     netip.Addr
	Pair     [2]bool
	Counts   map[string]int
	Body     Raw
	Anything any
	Next     *record
	Point    point
}

// point has a hand-written form.
type point struct{ x, y int64 }

var earlyCodec = For[[]point]() // Made before init defines point.

func init() {
	Define(Codec[point]{
		Append: func(b []byte, p point) ([]byte, error) { return AppendInt(AppendInt(AppendArray(b, 2), p.x), p.y), nil },
		Read:   func(r *Reader, p *point) { r.Array(); *p = point{r.Int(), r.Int()} },
	})
}

func sample() record {
	return record{
		base: base{Level: -3}, Extra: &Extra{"é"}, Hidden: "outer", ID: uuid.UUID{1, 2}, HTTPPort: 8080, Ratio: 0.1,
		Tags: []string{"a"}, Data: []byte{}, At: time.Unix(1e9, 5).UTC(), Wait: time.Second, Addr: netip.MustParseAddr("::1"),
		Pair: [2]bool{true}, Counts: map[string]int{"b": 2, "a": 1}, Body: "\x07", Anything: []any{int64(1), nil},
		Next: &record{}, Point: point{4, 5},
	}
}

func TestStructRoundTrip(t *testing.T) {
	if got := must(DecodeStrict[record](must(Marshal(sample())))); !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %+v", got)
	}
	if got := string(must(earlyCodec.Append(nil, []point{{1, 2}}))); got != "\x91\x92\x01\x02" {
		t.Errorf("defined form: %x", got)
	}
}

func TestStructEncoding(t *testing.T) {
	const want = `{"level":0,"hidden":"","id":{"$bytes":"AAAAAAAAAAAAAAAAAAAAAA=="},"httpPort":0,"ratio":0.1,"data":null,` +
		`"at":{"$time":"0001-01-01T00:00:00Z"},"wait":0,"addr":"","pair":[false,false],"counts":null,"body":null,` +
		`"anything":null,"next":null,"point":[0,0]}`
	if got := string(must(AppendJSON(nil, must(Marshal(record{Ratio: 0.1, Secret: "s"}))))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestLowerName(t *testing.T) {
	for name, want := range map[string]string{
		"Frame": "frame", "ID": "id", "HTTPPort": "httpPort", "ItemID": "itemID", "IDs": "ids", "URLsSeen": "urlsSeen",
		"IPv4": "ipv4", "CO2": "co2", "X": "x", "IOUse": "ioUse", "Été": "été",
	} {
		if got := lowerName(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestDecodeAcceptsWhatPeopleType(t *testing.T) {
	id := uuid.UUID{9}
	raw := must(FromJSON([]byte("\ufeff" + `{"level":2.0,"ratio":3,"wait":"5s","at":"2026-01-02T01:00:00+01:00","new":[{}],"id":"` + id.String() + "\"}\r\n")))
	want := record{base: base{Level: 2}, Ratio: 3, Wait: 5 * time.Second, At: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), ID: id}
	if got := must(Decode[record](raw)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func TestDecodeErrors(t *testing.T) {
	for input, want := range map[string]string{
		`{"httpPort":70000}`:             "httpPort: 70000 is out of range for uint16",
		`{"httpPort":-1}`:                "httpPort: -1 is out of range",
		`{"level":18446744073709551615}`: "out of range",
		`{"level":128}`:                  "out of range for int8",
		`{"level":1.5}`:                  "want int, got 1.5",
		`{"ratio":1e300}`:                "out of range for float32",
		`{"next":{"labels":["a",1]}}`:    "next.labels[1]: want text, got int",
		`{"counts":{"a":"x"}}`:           "counts.a: want int",
		`{"pair":[true]}`:                "want a list of 2, got 1",
		`{"id":{"$bytes":"AA=="}}`:       "want 16 bytes, got 1",
		`{"wait":"soon"}`:                "not a duration",
		`{"addr":"nowhere"}`:             "addr: ",
		`{"power":1}`:                    `unknown field "power" (known: level, note, hidden`,
		`[]`:                             "want map, got list",
	} {
		_, err := DecodeStrict[record](must(FromJSON([]byte(input))))
		wantError(t, err, fault.ErrInvalid, want)
	}
	_, err := Decode[string]("\xa1\xff")
	wantError(t, err, fault.ErrInvalid, "UTF-8")
	wantError(t, Unmarshal("\x01", 0), fault.ErrInvalid, "pointer")
	_, err = Decode[[]record](Raw(append(AppendArray(nil, 1e6), strings.Repeat("\xc0", 1e6)...)))
	wantError(t, err, fault.ErrLimit, "decoded size")
}

func TestEncodeErrors(t *testing.T) {
	type twice struct {
		A int
		B int `djinn:"a"`
	}
	for want, v := range map[string]any{
		"labels[0]: text": record{Tags: []string{"\xff"}}, "UTF-8": map[string]int{"\xff": 1},
		"anything: values of Go type chan int": record{Anything: make(chan int)},
		"map[int]int":                          map[int]int{}, `two fields called "a"`: twice{},
	} {
		_, err := Marshal(v)
		wantError(t, err, fault.ErrInvalid, want)
	}
	ring, loop := &record{}, new(any)
	ring.Next, *loop = ring, loop
	for _, v := range []any{ring, loop} {
		_, err := Marshal(v)
		wantError(t, err, fault.ErrLimit, "nesting")
	}
}

func TestDescribe(t *testing.T) {
	type tree struct {
		Level int
		Tags  []string
		Kids  []*tree
	}
	for want, v := range map[string]any{"{level: int, tags: [text], kids: [tree]}": tree{}, "": struct{}{}, "{text: point, ...}": map[string]point{}} {
		if got := Describe(reflect.TypeOf(v)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	for input, want := range map[string]string{
		`[9007199254740993,18446744073709551615,1.0,1e3,1e21,-0.0,null]`: `[9007199254740993,18446744073709551615,1.0,1000.0,1e+21,-0.0,null]`,
		`{"b":null,"a":"<\u001b\u009b\n\"é"}`:                            `{"a":"<\u001b\u009b\n\"é"}`,
		`{"$time":"2026-01-02T01:00:00.5+01:00"}`:                        `{"$time":"2026-01-02T00:00:00.5Z"}`,
	} {
		if got := string(must(AppendJSON(nil, must(FromJSON([]byte(input)))))); got != want {
			t.Errorf("%s: got %s", input, got)
		}
	}
	for input, want := range map[string]string{
		"": "bad JSON", "NaN": "bad JSON", "1 2": "follows", "\"\xff\"": "UTF-8", "18446744073709551616": "64 bits", "1e999": "64 bits",
		`{"$bytes":"!"}`: "base64", `{"$time":"noon"}`: "RFC 3339", `{"$bytes":"","a":1}`: "only member",
	} {
		_, err := FromJSON([]byte(input))
		wantError(t, err, fault.ErrInvalid, want)
	}
	_, err := FromJSON([]byte(strings.Repeat("[", 33) + strings.Repeat("]", 33)))
	wantError(t, err, fault.ErrLimit, "nesting")
	if got := string(must(AppendJSON(nil, must(Marshal([]any{math.NaN(), &extension{1}}))))); got != `[{"$float":"NaN"},{"$ext":7,"data":{"$bytes":"AQ=="}}]` {
		t.Errorf("stand-ins: %s", got)
	}
}

func TestANamedEmbeddedStructIsSentOrRefusedButNeverDropped(t *testing.T) {
	type size struct{ Width int }
	type Size size
	type exported struct {
		Size `djinn:"paper"`
	}
	type unexported struct {
		size  `djinn:"paper"`
		Pages int
	}
	sent := must(Marshal(exported{Size{210}}))
	if got := must(AppendJSON(nil, sent)); string(got) != `{"paper":{"width":210}}` {
		t.Errorf("it was sent as %s", got)
	}
	_, sending := Marshal(unexported{size{210}, 1})
	_, receiving := Decode[unexported](sent)
	for _, err := range []error{sending, receiving} {
		if err == nil || !strings.Contains(err.Error(), "paper") || !strings.Contains(err.Error(), "exported name") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkStruct(b *testing.B) {
	type job struct {
		Name, Scene  string
		Frame, Tries int
		Scale        float64
		Urgent       bool
		Tags         []string
	}
	v := job{"render", "forest-at-night", 1234, 2, 1.5, true, []string{"gpu", "linux"}}
	ours, theirs := must(Marshal(v)), must(msgpack.Marshal(v))
	asMap := must(Decode[map[string]any](ours))
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"Marshal", func() error { _, err := Marshal(v); return err }},
		{"MarshalAsMap", func() error { _, err := Marshal(asMap); return err }},
		{"Unmarshal", func() error { return Unmarshal(ours, new(job)) }},
		{"Check", func() error { return Check(string(ours), MaxDepth) }},
		{"vmihailenco/Marshal", func() error { _, err := msgpack.Marshal(v); return err }},
		{"vmihailenco/Unmarshal", func() error { return msgpack.Unmarshal(theirs, new(job)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// A label keeps short text inside itself.
type label struct {
	room [8]byte
	text []byte
}

func (l *label) MarshalText() ([]byte, error) { return l.text, nil }

func (l *label) UnmarshalText(text []byte) error {
	l.text = append(l.room[:0], text...)
	return nil
}

func TestAValueMayPointIntoItself(t *testing.T) {
	got, err := Decode[[1]label]("\x91\xa5hello")
	if err != nil || string(got[0].text) != "hello" {
		t.Errorf("got %q, %v", got[0].text, err)
	}
}
