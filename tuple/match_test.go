package tuple

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/testkit/property"
)

func TestMatchingRules(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		stored  any
		yes, no string // conditions, separated by spaces
	}{
		{"1.10.2", "x:>=v1.9 x:>V1.10 x:=v1.10.2.0 x:<=v01.10.2+7 x:!=v1.1 x:<v2 x:>v1.10.2-rc.1", "x>=1.9 x:<v1.9 x:!=v1.10.2 !x?"},
		{2, "x:>v1.9 x:=v2.0.0", "x:>v2"},
		{"1.0.2k", "", "x:>=v0 x:!=v1"},
		{[]string{"1.2"}, "", "x:>=v0 !x?"},
		{nil, "!x? !x x!?", "!Other.x? x:!=v1 x? x=1 x!=1 x<1 x>=1 x~.* x="},
		{"", "x? x= x!=a x<a", "x=0 x<1"},
		{0, "x? x=0 x=-0.0", "x= x=false"},
		{3, "x=3 x==3 x=3.0 x=03 x=3e0 x:=3.0 x!=4 x<>4 x<10 x<=3 x>=3.0 x>2.5 x~^3$", "x!=3 x<3 x>3 x=three x<a X=3"},
		{3.3, "x=3.30 x<3.31 x~^3.3$", "x=3"},
		{3.0, "x=3 x:=3", "x!=3"},
		{"3", "x=3 x=3.0 x:=3 x:=3.0 x<10", "x=03 x=3.00 x>10"},
		{"007", "x=007 x>=7 x<=7 x!=7", "x=7 x:=7"},
		{"1.10", "x=1.10 x<1.2", "x=1.1 x:=1.1"},
		{"1.1", "x=1.1 x:=1.1", "x=1.10"},
		{"n/a", "x!=5 x>m x<o x~/", "x<5 x>=5 x=N/A"},
		{int64(1<<53 + 1), "x=9007199254740993 x>9007199254740992.0", "x=9007199254740992 x=9007199254740992.0"},
		{int64(math.MaxInt64), "x<9223372036854775808", "x=9223372036854775808"},
		{true, "x=true x:=true x!=false x~^t", "x=1 x=True x>0 x>a"},
		{"true", "x=true x:=true", "x:=false"},
		{"HP-3", `x~^HP x~P x~(?i)hp x="HP-3" x='HP-3'`, "x~^P x=HP"},
		{[]any{"pdf", 3, nil}, "x? x=pdf x=3.0 x!=ps x~^p", "x!=pdf x=ps x>1 x~z x:=[3]"},
		{[]int{}, "x? x!=1 x:=[]", "x=1"},
		{[]int{1, 2}, "x:=[1,2] x:!=[2,1]", "x:=[2,1]"},
		{map[string]int{"a": 1}, `x:={"a":1} x!=a`, "x=a x~a x>a"},
		{noon, "x=2026-01-02T13:00:00+01:00 x>2026-01-02 x<2026-01-02T12:00:00.1Z x~^2026", "x>1 x>a x=2026-01-02"},
		{"2026-01-02T13:00:00+02:00", `x<2026-01-02T12:00:00Z x:={"$time":"2026-01-02T11:00:00Z"}`, "x>2026-01-02T12:00:00Z"},
		{[]byte("a"), `x:={"$bytes":"YQ=="} x!=a`, "x=a x~a x>=a"},
		{uuid.UUID{15: 1}, "x=00000000-0000-0000-0000-000000000001", "x=00000000-0000-0000-0000-000000000002"},
		{1, "Job.x=1 Job/Render.x?", "Jo.x=1 Render.x=1 Job/Render/Fast.x=1 Other.x!=2"},
	} {
		stored := Must("Job/Render", Fields{"a": []int{1}, "x": c.stored, "z": 1})
		for _, text := range strings.Fields(c.yes + " " + c.no) {
			want := slices.Contains(strings.Fields(c.yes), text)
			condition := must(ParseCondition(text))
			if condition.Matches(stored) != want || Where(text).Matches(stored) != want {
				t.Errorf("%s on %#v: want %v", text, c.stored, want)
			}
			if s, ok := c.stored.(string); ok && condition.MatchesText(s) != want {
				t.Errorf("%s on the text %q: want %v", text, s, want)
			}
		}
	}
}

func TestTemplates(t *testing.T) {
	render := Must("Job/Render", Fields{"frame": 7, "scene": "sea"})
	for want, templates := range map[bool][]Template{
		true:  {{}, Type(""), Type("Job"), Type("Job/Render"), Where("frame=7").And(Compare("scene", Present, nil).In("Job"))},
		false: {Type("Jo"), Type("Job/Render/Fast"), Where("frame=7", "scene=sky"), Where("frame"), Type("Job/")},
	} {
		for _, template := range templates {
			if template.Matches(render) != want || template.Matches(Tuple{}) {
				t.Errorf("%v: want %v", template, want)
			}
		}
	}
	shared := Where("frame=7", "frame>1").Where("frame>2")
	if sea, sky := shared.Where("scene=sea"), shared.Where("scene=sky"); !sea.Matches(render) || sky.Matches(render) {
		t.Error("templates built from one base affect each other")
	}
}

func TestConditionSyntax(t *testing.T) {
	for input, want := range map[string]string{
		" ppm >= 20 ": "ppm>=20", "a==b": "a=b", "printer state = on line": "printer state=on line", "duplex ?": "duplex?",
		"mopria-certified=1.3": "mopria-certified=1.3", `"com.apple.id"=a=b`: `"com.apple.id"=a=b`,
		"Attr.com.apple.id?": `Attr."com.apple.id"?`, `a=" b"`: `a=" b"`, "a=\x1b": `a="\x1b"`, "a := [1, 2]": "a:=[1,2]",
	} {
		if got := must(ParseCondition(input)).String(); got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
	for input, want := range map[string]string{
		"ppm": "quote conditions", "Location.room": "quote conditions", "": "no operator", "=1": "no field name", "a!b": `"!"`,
		"a?b": "nothing may follow", "a>=": "nothing follows", "a~(": "missing closing )", ".a=1": "bad tuple type",
		`"a=1`: "badly quoted", `a="\d"`: "badly quoted", "a:=x": "bad JSON", "a:<true": "bool", "a:=null": "null", "a=\xff": "UTF-8",
	} {
		_, err := ParseCondition(input)
		wantError(t, err, ErrInvalid, want)
	}
}

func TestTemplateKeepsItsError(t *testing.T) {
	most := Where(slices.Repeat([]string{"a?"}, MaxConditions)...)
	if most.Err() != nil {
		t.Fatal(most.Err())
	}
	for _, c := range []struct {
		template Template
		kind     error
		text     string
	}{
		{Where("ppm").Where("a=1"), ErrInvalid, "ppm"},
		{Type("a b").Where("ppm"), ErrInvalid, "bad tuple type"},
		{Where().And(Condition{}), ErrInvalid, "empty condition"},
		{Where().And(Compare("a", "^", 1)), ErrInvalid, "unknown operator"},
		{Where().And(Compare("a", Less, math.NaN())), ErrInvalid, "NaN"},
		{most.Where("b?"), ErrLimit, "conditions"},
		{Where("a~" + strings.Repeat("x", maxPattern+1)), ErrLimit, "pattern length"},
	} {
		wantError(t, c.template.Err(), c.kind, c.text)
		_, err := codec.Marshal(c.template)
		wantError(t, err, c.kind, c.text)
	}
	_, err := codec.Decode[Template](must(codec.Marshal([]any{"", make([]any, MaxConditions+1)})))
	wantError(t, err, ErrLimit, "conditions")
}

func TestConditionsSurviveTextAndWire(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		field := rapid.String().Draw(t, "field")
		for range 50 {
			op := rapid.SampledFrom([]Op{Equal, NotEqual, Less, GreaterOrEqual, Regexp}).Draw(t, "op")
			c := Compare(field, op, property.Confusable().Draw(t, "operand"))
			if c.Err() != nil {
				continue
			}
			stored := Must("T", Fields{field: property.Confusable().Draw(t, "stored")})
			sent := must(codec.Decode[Template](must(codec.Marshal(Type("T").And(c)))))
			if want := c.Matches(stored); Where(c.String()).Matches(stored) != want || sent.Matches(stored) != want {
				t.Fatalf("%v on %v: want %v", c, stored, want)
			}
		}
	})
}

func FuzzParseCondition(f *testing.F) {
	for _, s := range []string{"ppm>=20", `A/B."x.y" != "z"`, "a:=[1]", "n~^H", "d?", "a:<1.5"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		_, _ = ParseAttributes(s)
		c, err := ParseCondition(s)
		if err != nil {
			return
		}
		again, err := ParseCondition(c.String())
		if err != nil || again.Field() != c.Field() || again.TupleType() != c.TupleType() || again.Op() != c.Op() ||
			again.Operand().String() != c.Operand().String() {
			t.Fatalf("%v reads back as %v (%v)", c, again, err)
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	stored, template := must(From(Job{Frame: 7, Scene: "sea"})), Type("Job").Where("frame<100", "scene=sea")
	b.ReportAllocs()
	for b.Loop() {
		if !template.Matches(stored) {
			b.Fatal("no match")
		}
	}
}
