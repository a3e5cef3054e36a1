package lookupcmd

import (
	"errors"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/tuple"
)

func TestArgumentsAreTypedByTheMethodsDescription(t *testing.T) {
	const lamp = `{mode: 'a,}' | '1', color: {r: int, level: text}, level: int, gain: float, label: text, on: bool, tags: [text], sizes: [int], ` +
		`at: time, fade: duration, data: bytes, env: {text: text, ...}, extra: any}`
	for _, c := range []struct{ shape, words, want string }{
		{lamp, "level=80 label=007 gain=2 on=Yes", `{"gain":2.0,"label":"007","level":80,"on":true}`},
		{lamp, "mode=1 color.r=1 color.level=2 fade=5s", `{"color":{"level":"2","r":1},"fade":"5s","mode":"1"}`},
		{lamp, "tags=1 tags=a,b sizes=[1,2] env.a.b=1", `{"env":{"a.b":"1"},"sizes":[1,2],"tags":["1","a,b"]}`},
		{lamp, "at=2026-01-02 data=hi label=a=b", `{"at":{"$time":"2026-01-02T00:00:00Z"},"data":{"$bytes":"aGk="},"label":"a=b"}`},
		{lamp, `extra=3 other=x label:=4 color={"r":1}`, `{"color":{"r":1},"extra":3,"label":4,"other":"x"}`},
		{lamp, `{"level":"as-given"}`, `{"level":"as-given"}`},
		{"", "level=80 label=x", `{"label":"x","level":80}`},
		{"text", "a=b", `"a=b"`},
		{"bool", "off", `false`},
		{"int", "80", `80`},
		{"text", "42", `"42"`},
		{"text", `"42"`, `"42"`},
		{"bool", "1", `true`},
		{"duration", "5", `5`},
		{"duration", "2d", `"48h0m0s"`},
		{lamp, "fade=1.5d", `{"fade":"36h0m0s"}`},
		{"", "1.5", `1.5`},
		{"{words: text}", "hello", `{"words":"hello"}`},
		{"{words: text}", "1.10", `{"words":"1.10"}`},
		{"{words: text}", "words=hi", `{"words":"hi"}`},
		{"{level: int}", "80", `{"level":80}`},
		{"{level: int}", "high", "is not a whole number"},
		{"{text: text, ...}", "hello", "want NAME=VALUE"},
		{lamp, "level=high", `"high" is not a whole number`},
		{lamp, "on=maybe", "is not true or false"},
		{lamp, "sizes=1,2", "is not a whole number"},
		{lamp, "color=red", "is not JSON of the shape {r: int, level: text}"},
		{lamp, "level=1 level=2", "level is given twice"},
		{lamp, "level=1 level.x=2", "level is given twice"},
		{lamp, "level 80", "want NAME=VALUE"},
		{lamp, "{level:80}", "single quotes"},
	} {
		arg, err := parseArgument(strings.Fields(c.words))
		var value any
		if err == nil {
			value, err = arg(argShape(c.shape))
		}
		if err != nil {
			if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v, want %s", c.words, err, c.want)
			}
			continue
		}
		sent, err := codec.Marshal(value)
		if received, _ := tuple.ValueOf(sent); err != nil {
			t.Error(err)
		} else if got, _ := received.MarshalJSON(); string(got) != c.want {
			t.Errorf("%s: sent %s, want %s", c.words, got, c.want)
		}
	}
}
