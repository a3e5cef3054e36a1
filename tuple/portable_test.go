package tuple

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/djinn/djinn/internal/base/codec"
)

func TestFloatsThatAreNotFinite(t *testing.T) {
	type Reading struct{ X float32 }
	for name, f := range map[string]float64{"NaN": math.NaN(), "+Inf": math.Inf(1), "-Inf": math.Inf(-1)} {
		made := must(From(Reading{float32(f)}))
		wantText(t, made, `Reading{"x":{"$float":"`+name+`"}}`)
		checkRoundTrip(t, made)
		v, _ := made.Get("x")
		got, ok := v.Float()
		for _, back := range []any{got, v.Any(), v, must(As[Reading](made)).X} {
			if fmt.Sprint(back) != name || !ok || v.Kind() != KindFloat || v != must(ValueOf(f)) {
				t.Errorf("%s came back as %v, of kind %v", name, back, v.Kind())
			}
		}
		if !Compare("x", Equal, f).Matches(made) || !Compare("x", NotEqual, 1).Matches(made) || Where("x>0").Matches(made) || Where("x<=0").Matches(made) {
			t.Errorf("%s is matched wrongly", name)
		}
	}
}

func TestBindRefusesAFieldThatNoTupleCanFill(t *testing.T) {
	type Histogram struct{ Counts map[int]int }
	_, err := Bind[Histogram](Template{})
	wantError(t, err, ErrInvalid, "counts: values of Go type map[int]int")
}

func TestSmallPartsDoNotHoldTheWhole(t *testing.T) {
	type message struct {
		Name     string
		Names    map[string]any
		Raw      codec.Raw
		Tuple    Tuple
		Value    Value
		Template Template
		Padding  []byte
	}
	padding := make([]byte, 64<<10)
	whole := string(must(codec.Marshal(message{
		"name", Fields{"key": "text"}, "\xa3raw", Must("T", nil), must(ValueOf("value")), Type("T").Where("T.field=operand"), padding,
	})))
	check := func(parts ...string) {
		t.Helper()
		for _, part := range parts {
			if offset := uintptr(unsafe.Pointer(unsafe.StringData(part))) - uintptr(unsafe.Pointer(unsafe.StringData(whole))); offset < uintptr(len(whole)) {
				t.Errorf("%q holds the whole", part)
			}
		}
	}
	m := must(codec.Decode[message](codec.Raw(whole)))
	rule := m.Template.conditions[0].rule
	check(m.Name, string(m.Raw), m.Tuple.raw, string(m.Value.raw), m.Template.typ, rule.typ, rule.field, string(rule.op), rule.operand.text)
	for key, value := range m.Names {
		check(key, value.(string))
	}

	big := Must("T", Fields{"name": "name", "list": []string{"first", strings.Repeat("x", len(padding))}})
	whole = big.raw
	name, _ := big.Get("name")
	check(big.Type(), name.String(), must(As[struct{ Name string }](big)).Name)
	for key, value := range big.Fields() {
		check(key)
		for first := range value.Elements() {
			check(first.String())
			break
		}
	}
}
