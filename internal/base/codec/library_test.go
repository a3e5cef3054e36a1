package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/djinn/djinn/internal/base/fault"
)

type (
	// streamed writes several values in a row, as the library's own example does.
	streamed struct {
		cents int64
		rate  float32
	}
	marshaled struct{ cents int64 }
	packed    struct {
		Currency string
		cents    uint16
	}
	extension  struct{ cents byte }
	registered struct{ cents *byte } // It has no methods, and its zero value cannot be written.
	sparse     map[int]string
	opaque     struct{ cents int }
	garbled    struct{ out string }
)

func (m streamed) EncodeMsgpack(e *msgpack.Encoder) error  { return e.EncodeMulti(m.cents, m.rate) }
func (m *streamed) DecodeMsgpack(d *msgpack.Decoder) error { return d.DecodeMulti(&m.cents, &m.rate) }

func (m marshaled) MarshalMsgpack() ([]byte, error)  { return msgpack.Marshal(m.cents) }
func (m *marshaled) UnmarshalMsgpack(b []byte) error { return msgpack.Unmarshal(b, &m.cents) }

func (m *packed) MarshalBinary() ([]byte, error) {
	return append(binary.BigEndian.AppendUint16(nil, m.cents), m.Currency...), nil
}

func (m *packed) UnmarshalBinary(b []byte) error {
	m.cents, m.Currency = binary.BigEndian.Uint16(b), string(b[2:])
	return nil
}

func (m *extension) MarshalMsgpack() ([]byte, error) { return []byte{m.cents}, nil }
func (m *extension) UnmarshalMsgpack(b []byte) error { m.cents = b[0]; return nil }

func (s sparse) MarshalBinary() ([]byte, error)  { return []byte(s[1]), nil }
func (s *sparse) UnmarshalBinary(b []byte) error { *s = sparse{1: string(b)}; return nil }

func (g garbled) MarshalMsgpack() ([]byte, error) { return []byte(g.out), nil }
func (g *garbled) UnmarshalMsgpack([]byte) error  { return errors.New("never") }

func init() {
	msgpack.RegisterExt(7, (*extension)(nil))
	msgpack.RegisterExtEncoder(8, registered{}, func(_ *msgpack.Encoder, v reflect.Value) ([]byte, error) {
		return []byte{*v.Interface().(registered).cents}, nil
	})
	msgpack.RegisterExtDecoder(8, registered{}, func(d *msgpack.Decoder, v reflect.Value, size int) error {
		b := make([]byte, size)
		v.Set(reflect.ValueOf(registered{&b[0]}))
		return d.ReadFull(b)
	})
}

// Price lends its methods to a struct that embeds it.
type Price = marshaled

type order struct {
	Streamed   streamed
	Marshaled  *marshaled
	Packed     map[string]packed
	Extensions []extension
	Registered registered
	Sparse     sparse
	Anything   any
	Link       url.URL
	Line       struct {
		Price
		Count int
	}
	Reading reading
	Limit   float64
	Secret  string `msgpack:"-"`
}

type reading struct {
	time.Time
	Value int
}

func sampleOrder() order {
	o := order{
		Streamed: streamed{1999, 0.1}, Marshaled: &marshaled{5}, Packed: map[string]packed{"a": {"EUR", 300}},
		Extensions: []extension{{9}}, Registered: registered{new(byte(4))}, Sparse: sparse{1: "one"},
		Anything: []any{&extension{3}, math.Inf(1)}, Link: *must(url.Parse("http://user:word@host/path")),
		Reading: reading{time.Unix(9, 0).UTC(), 21}, Limit: math.Inf(-1),
	}
	o.Line.Price, o.Line.Count = Price{7}, 2
	return o
}

func TestOwnEncodingsArriveWholeOnEveryPath(t *testing.T) {
	sent := sampleOrder()
	sent.Secret = "hunter2"
	raw := must(Marshal(sent))
	if strings.Contains(string(raw), "hunter2") {
		t.Error("an excluded field was sent")
	}
	portable := NewReader(string(Portable(raw)))
	for path, raw := range map[string]Raw{"call": raw, "tuple": portable.Canonical(0), "JSON": must(FromJSON(must(AppendJSON(nil, raw))))} {
		if got, err := DecodeStrict[order](raw); err != nil || !reflect.DeepEqual(got, sampleOrder()) {
			t.Errorf("%s: got %+v, %v", path, got, err)
		}
	}
	if Native(Portable(raw)) != raw {
		t.Error("Native does not undo Portable")
	}
	if verdict := Inspect(reflect.TypeFor[order]()); verdict != (Verdict{}) {
		t.Errorf("verdict %+v", verdict)
	}
	for _, v := range []any{marshaled{5}, &packed{"EUR", 1}, &extension{9}} {
		if got, want := must(Marshal(v)), oracle(v); got != want {
			t.Errorf("%T: wrote %x, the library alone %x", v, got, want)
		}
	}
}

func TestWhatWasWrittenWithoutTheOwnEncodingIsStillRead(t *testing.T) {
	got, err := Decode[order](must(FromJSON([]byte(`{"marshaled":{},"packed":{"a":{"currency":"EUR"}},"reading":"1970-01-01T00:00:09Z"}`))))
	if err != nil || got.Packed["a"].Currency != "EUR" || got.Reading.Unix() != 9 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTheLibraryIsKeptFromBadInput(t *testing.T) {
	for name, data := range malformed {
		if _, err := Decode[marshaled](Raw(data)); data != "" && !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, err := Decode[marshaled](Raw(nested(4 << 20)))
	wantError(t, err, fault.ErrLimit, "nesting")
	for input, want := range map[string]string{
		`{"packed":{"a":{"$bytes":"AA=="}}}`: "packed.a: msgpack: runtime error", `{"marshaled":{"cents":5}}`: "marshaled: msgpack",
		`{"streamed":[1,2.0,3]}`: "streamed: msgpack", `{"extensions":[{"$ext":8,"data":{"$bytes":"AA=="}}]}`: "wanted 7",
	} {
		_, err := Decode[order](must(FromJSON([]byte(input))))
		wantError(t, err, fault.ErrInvalid, want)
	}
	_, err = Marshal(map[string]garbled{"a": {"\xa5cut"}})
	wantError(t, err, fault.ErrInvalid, "a: the encoding of Go type codec.garbled")
}

func TestDataIsNeverSentAsZero(t *testing.T) {
	type counted struct{ Hits atomic.Int64 }
	hits := new(counted)
	hits.Hits.Add(1)
	for want, v := range map[string]any{
		"price: Go type codec.opaque has only unexported": struct{ Price opaque }{opaque{1}},
		"hits: Go type atomic.Int64":                      hits,
		"[0]: Go type errors.errorString":                 []any{errors.New("lost")},
		"marshaled: the embedded Go type": struct {
			marshaled
			Count int
		}{},
	} {
		_, err := Marshal(v)
		wantError(t, err, fault.ErrInvalid, want)
	}
	if got := must(Marshal(opaque{})); got != "\x80" {
		t.Errorf("a zero value loses nothing, but was written as %x", got)
	}
}

func TestInspect(t *testing.T) {
	type tree struct {
		Kids  []tree
		Sizes map[int]int
	}
	for _, c := range []struct {
		value                any
		send, receive, doubt string
	}{
		{sample(), "", "", ""},
		{map[int]string{}, "values of Go type map[int]string", "values", ""},
		{[]struct{ Inner struct{ Price opaque } }{}, "[].inner.price: ", "[].inner.price: ", ""},
		{tree{}, "sizes: ", "sizes: ", "kids[].sizes: "},
		{struct{ Done chan int }{}, "done: ", "", ""},
		{&guarded{}, "", "", "callback: "},
	} {
		verdict := Inspect(reflect.TypeOf(c.value))
		for i, got := range []error{verdict.Send, verdict.Receive, verdict.Doubt} {
			if want := []string{c.send, c.receive, c.doubt}[i]; (got == nil) != (want == "") || got != nil && !strings.HasPrefix(got.Error(), want) {
				t.Errorf("%T: verdict %d is %v, want %q", c.value, i, got, want)
			}
		}
	}
}

func FuzzLibrary(f *testing.F) {
	f.Add(string(must(Marshal(sampleOrder()))))
	f.Add(string(Portable(must(Marshal(sampleOrder())))))
	f.Fuzz(func(t *testing.T, data string) {
		if _, err := Decode[order](Raw(data)); err != nil && !errors.Is(err, fault.ErrInvalid) && !errors.Is(err, fault.ErrLimit) {
			t.Fatalf("refused with %v", err)
		}
		if Check(data, MaxDepth) == nil {
			if err := errors.Join(Check(string(Portable(Raw(data))), MaxDepth+1), Check(string(Native(Raw(data))), MaxDepth)); err != nil {
				t.Fatal(err)
			}
		}
	})
}
