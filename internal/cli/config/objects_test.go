package config_test

import (
	"io"
	"iter"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/cli/config"
)

func TestObjects(t *testing.T) {
	long := `{"s":"` + strings.Repeat(" ", 9000) + `"}`
	for _, c := range []struct{ input, want string }{
		{"", ""},
		{" \n[]\n[ ]", ""},
		{"\ufeff{\"n\":1}\r\n\r\n\u00a0{}\u00a0", `line 1 \{"n":1\};line 3 \{\};`},
		{"\xff\xfe{\x00}\x00\r\x00\n\x00", `line 1 \{\};`},
		{"{\n  \"a\": \"}\"\n}\n{}{}", `line 1 \{\n"a": "\}"\n\};line 4 \{\};line 4 \{\};`},
		{"[\n{},\n{\n}\n]\n{}[{}]", `line 2, element 1 \{\};line 3, element 2 \{\n\};line 6 \{\};line 6, element 1 \{\};`},
		{long + "\n" + long, `line 1 \{"s":"( {900}){1} +"\};line 2 .*;`},
		{"{}\nhello", `line 1 \{\};line 2: bad JSON: invalid character 'h'.*\ngive JSON objects.*`},
		{"{\"n\":1\n{}", `line 1: bad JSON: .*, on line 2\n.*`},
		{"{\"s\":\"a\nb\"}", `line 1: bad JSON: .*\n.*`},
		{"{}\n{\"n\":", `line 1 \{\};line 2: the input ends before.*\n.*`},
		{"[{}", `line 1, element 1 \{\};line 1, element 2: the input ends before.*\n.*`},
		{"[{},]", `line 1, element 1 \{\};line 1, element 2: bad JSON.*\n.*`},
		{"[{} {}]", `line 1, element 1 \{\};line 1, element 2: bad JSON.*\n.*`},
		{"[{}}", `line 1, element 1 \{\};line 1, element 2: bad JSON.*\n.*`},
		{"{}]", `line 1 \{\};line 1: bad JSON.*\n.*`},
		{"[[{}]]", `line 1, element 1: \[\{\}\] is not an object\n.*`},
		{"7\n", `line 1: 7 is not an object\n.*`},
		{`{"s":"` + strings.Repeat("x", config.MaxLineSize+9000), `line 1: the size .* is over the limit.*`},
	} {
		var got strings.Builder
		for object, err := range config.Objects(strings.NewReader(c.input)) {
			if err != nil {
				got.WriteString(err.Error())
			} else {
				got.WriteString(object.Place() + " " + string(object.Text) + ";")
			}
		}
		if !regexp.MustCompile("^" + c.want + "$").MatchString(got.String()) {
			t.Errorf("%.60q gave\n%.200s\nwant\n%s", c.input, got.String(), c.want)
		}
	}
}

func TestAnArrayMayBeLongerThanAnyValue(t *testing.T) {
	element := `{"s":"` + strings.Repeat("x ", 500_000) + `"}`
	count := 0
	for object, err := range config.Objects(strings.NewReader("[" + strings.Repeat(element+",", 9) + element + "]")) {
		if count++; err != nil || string(object.Text) != element {
			t.Fatalf("element %d has %d bytes: %v", count, len(object.Text), err)
		}
	}
	if count != 10 {
		t.Errorf("got %d elements", count)
	}
}

func TestAnObjectIsYieldedBeforeMoreArrives(t *testing.T) {
	r, w := io.Pipe()
	defer r.Close()
	go func() { _, _ = io.WriteString(w, "{\n\"n\":1\n}\n") }()
	next, stop := iter.Pull2(config.Objects(r))
	defer stop()
	if object, err, _ := next(); err != nil || object.Line != 1 {
		t.Errorf("got %s, %v", object.Text, err)
	}
}
