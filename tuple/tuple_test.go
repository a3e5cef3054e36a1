package tuple

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
)

type Job struct {
	Scene   string
	Frame   int
	Retries *int
}

type render struct {
	Job
	GPU bool
}

func (*render) TupleType() string { return "Job/Render" }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func wantText(t *testing.T, v any, want string) {
	t.Helper()
	if got := fmt.Sprint(v); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValuesComeBackAsTheyWentIn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		fields := property.Fields().Draw(t, "fields")
		made := Must("T", fields)
		for name, want := range fields {
			if v, ok := made.Get(name); !ok || !reflect.DeepEqual(v.Any(), want) || v != must(ValueOf(want)) {
				t.Fatalf("%q: got %v", name, v)
			}
		}
		var viaJSON Tuple
		if err := json.Unmarshal(must(json.Marshal(made)), &viaJSON); err != nil || viaJSON != made {
			t.Fatalf("through JSON: %v, %v", viaJSON, err)
		}
		if got := must(codec.Decode[Tuple](codec.Raw(must(msgpack.Marshal([]any{"T", fields}))))); got != made {
			t.Fatalf("from another encoder: %v", got)
		}
		if !Like(made).Matches(made) {
			t.Fatalf("%v misses its own example", Like(made))
		}
	})
}

func TestAccessors(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))
	for _, c := range []struct {
		in   any
		want string
	}{
		{nil, "null  []"}, {true, "bool true [true]"}, {7, "int 7 [7 7]"}, {2.0, "float 2.0 [2]"}, {"a\"", `text a" [a"]`},
		{[]byte{1}, "bytes AQ== [[1]]"}, {[]any{nil, "a"}, `list [null,"a"] [null text]`}, {Fields{"a": 1}, `map {"a":1} [a]`},
		{at, "time 2026-01-02T02:04:05.000000006Z [2026-01-02 02:04:05.000000006 +0000 UTC]"},
	} {
		v := must(ValueOf(c.in))
		var got []any
		keep := func(value any, ok bool) {
			if ok {
				got = append(got, value)
			}
		}
		keep(v.Bool())
		keep(v.Int())
		keep(v.Float())
		keep(v.Text())
		keep(v.Bytes())
		keep(v.Time())
		for elem := range v.Elements() {
			keep(elem.Kind(), true)
		}
		for name := range v.Fields() {
			keep(name, true)
		}
		wantText(t, fmt.Sprint(v.Kind(), v, got), c.want)
	}
}

func nest(depth int) any {
	if depth == 0 {
		return 1
	}
	return []any{nest(depth - 1)}
}

func TestRefusals(t *testing.T) {
	if _, err := New("T", Fields{"x": nest(MaxDepth - 1), "y": make([]byte, MaxSize-100)}); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		value any
		kind  error
		text  string
	}{
		{[]any{map[int]int{}}, ErrInvalid, "x[0]: values"}, {"\xff", ErrInvalid, "UTF-8"},
		{uint64(1 << 63), ErrInvalid, "out of range"}, {time.Unix(1<<40, 0), ErrInvalid, "9999"}, {func() {}, ErrInvalid, "func()"},
		{nest(MaxDepth), ErrLimit, "nesting"}, {make([]byte, MaxSize), ErrLimit, "tuple size"},
	} {
		_, err := New("T", Fields{"x": c.value})
		wantError(t, err, c.kind, c.text)
		carried := Must("T", nil).With("x", c.value).With("y", 1)
		_, sendErr := codec.Marshal([]Tuple{carried})
		_, jsonErr := json.Marshal(carried)
		for _, err := range []error{carried.Err(), Must("T", nil).Merge(carried).Err(), Of(carried)[0].Err(), sendErr, jsonErr} {
			wantError(t, err, c.kind, c.text)
		}
		if (Template{}).Matches(carried) {
			t.Errorf("%v matches", carried)
		}
	}
	for _, typ := range []string{"", "a b", "a.b", "/a", "a//b", `a"`, "\xff"} {
		_, err := New(typ, nil)
		wantError(t, err, ErrInvalid, "bad tuple type")
	}
	for raw, want := range map[codec.Raw]string{
		"\x91\xa1T": "a tuple is", "\x92\xa1T\x90": "must be a map", "\x92\xa1T\x82\xa1a\x01\xa1a\x02": "twice", "\x92\xa1T\x81\x01\x01": "want text",
	} {
		_, err := codec.Decode[Tuple](raw)
		wantError(t, err, ErrInvalid, want)
	}
	for input, want := range map[string]string{`{"type":"T","frame":7}`: "frame", `{"fields":{}}`: "no type", `{"type":"T","fields":[]}`: "JSON object"} {
		wantError(t, json.Unmarshal([]byte(input), new(Tuple)), ErrInvalid, want)
	}
}

func TestWithAndMerge(t *testing.T) {
	base := Must("A", Fields{"a": 1, "b": 2})
	wantText(t, base.With("c", "x").With("a", nil), `A{"b":2,"c":"x"}`)
	wantText(t, base.Merge(Must("B", Fields{"b": 3, "c": 4})), `A{"a":1,"b":3,"c":4}`)
	if base.Merge(Tuple{}) != base || base.Clone() != base {
		t.Error("the tuple changed")
	}
}

func TestStructs(t *testing.T) {
	in := render{Job{Scene: "sea", Frame: 7}, true}
	made := must(From(in))
	wantText(t, made, `Job/Render{"frame":7,"gpu":true,"scene":"sea"}`)
	if must(As[render](made)) != in || *must(As[*Job](made)) != in.Job || must(As[Tuple](made)) != made || must(From(&in)) != made {
		t.Error("the struct did not come back")
	}
	_, err := As[render](must(From(in.Job)))
	wantError(t, err, ErrInvalid, "not a Job/Render")
	_, err = As[Job](made.With("frame", "seven"))
	wantError(t, err, ErrInvalid, "frame: want int")
	for _, bad := range Of(nil, (*Job)(nil), 7, struct{}{}) {
		wantError(t, bad.Err(), ErrInvalid, "cannot make a tuple")
	}
	wantText(t, Like(Job{}), "Job")
	wantText(t, Like(&render{Job: Job{Frame: 7, Retries: new(0)}}), "Job/Render frame=7 retries=0")
}

func TestBind(t *testing.T) {
	wantText(t, must(Bind[Job](Where("frame<9"))), "Job frame<9")
	wantText(t, must(Bind[*render](Type("Job").Where("Job.gpu?"))), "Job/Render Job.gpu?")
	wantText(t, must(Bind[Job](Type("Job/Render"))), "Job/Render")
	wantText(t, must(Bind[Tuple](Where("any?"))), "* any?")
	for want, template := range map[string]Template{
		`no field "Frame" (it has: scene, frame, retries)`: Where("Frame=1"),
		"not a Job": Type("Result"), "is for Result": Where("Result.frame=1"), "no operator": Where("frame"),
	} {
		_, err := Bind[Job](template)
		wantError(t, err, ErrInvalid, want)
	}
}

func TestParseAttributes(t *testing.T) {
	wantText(t, must(ParseAttributes("Location.room=201", "ppm=30", "n:=30", "url=a?b=c ", `"a.b"=`, "Location.floor:=[2]")),
		`[Location{"floor":[2],"room":"201"} Attr{"a.b":"","n":30,"ppm":"30","url":"a?b=c "}]`)
	for args, want := range map[string]string{"ppm": "NAME=TEXT", "ppm>=2": "NAME=TEXT", "a:=x": "bad JSON", "a=1 Attr.a=2": "twice", "=1": "no field"} {
		_, err := ParseAttributes(strings.Fields(args)...)
		wantError(t, err, ErrInvalid, want)
	}
}

func TestReceivingAndMatchingDoNotAllocate(t *testing.T) {
	raw := string(must(codec.Marshal(Must("Job/Render", Fields{"frame": 700, "ppm": "30", "tags": []string{"a"}}))))
	template := Type("Job").Where("frame>1", "ppm=30", "tags=a")
	allocs := testing.AllocsPerRun(10, func() {
		var got Tuple
		r := codec.NewReader(raw)
		if readTuple(&r, &got); !template.Matches(got) {
			t.Error("no match")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func checkRoundTrip(t *testing.T, got Tuple) {
	var again Tuple
	if err := again.UnmarshalJSON(must(got.MarshalJSON())); err != nil || again != got {
		t.Fatalf("%v came back as %v (%v)", got, again, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Must("A/B", Fields{"a": []any{1.5, nil, time.Unix(1, 1)}, "b": Fields{"c": []byte{1}}}).raw)
	f.Add(string(must(codec.Marshal(Type("A").Where("a~b", "B.c>=1")))))
	f.Fuzz(func(t *testing.T, data string) {
		if template, err := codec.Decode[Template](codec.Raw(data)); err == nil {
			template.Matches(Must("A", Fields{"a": "b"}))
		}
		if got, err := codec.Decode[Tuple](codec.Raw(data)); err == nil {
			checkRoundTrip(t, got)
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"type":"A","fields":{"a":[1,2.0,null,{"$bytes":"AA=="}],"$$time":{"$time":"2026-01-02T03:04:05Z"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := new(Tuple); got.UnmarshalJSON(data) == nil {
			checkRoundTrip(t, *got)
		}
	})
}

func BenchmarkFrom(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		must(From(Job{Scene: "sea", Frame: 7}))
	}
}

func BenchmarkAs(b *testing.B) {
	made := must(From(Job{Scene: "sea", Frame: 7}))
	b.ReportAllocs()
	for b.Loop() {
		must(As[Job](made))
	}
}
