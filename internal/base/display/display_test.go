package display

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`Büro v1.2 (2nd\floor) 打印机`: `Büro v1.2 (2nd\floor) 打印机`,
		"\x1b]0;title\a":            `\x1b]0;title\a`,
		"a\r\nb\tc\x7f":             `a\r\nb\tc\x7f`,
		"\u009b2J":                  `\u009b2J`,
		"gpj.\u202eexe":             `gpj.\u202eexe`,
		"caf\xe9 \ufffd":            "caf\\xe9 \ufffd",
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestMessageIndentsLaterLines(t *testing.T) {
	if got, want := Message("a\ndjinn: \x1b[2J"), "a\n  djinn: \\x1b[2J"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "é\u009b\x7f\u202e\x1b"
	compact, _ := json.Marshal(text)
	safe := JSON(string(compact))
	var back string
	if err := json.Unmarshal([]byte(safe), &back); err != nil || back != text || strings.ContainsFunc(safe, steers) {
		t.Errorf("%q reads back as %q, %v", safe, back, err)
	}
}

func TestTableKeepsEachCellInItsColumn(t *testing.T) {
	var out strings.Builder
	if err := Table(&out, [][]string{{"NAME", "ROOM"}, {"a\tb\nc", "1"}, {"é", ""}}); err != nil {
		t.Fatal(err)
	}
	if want := "NAME     ROOM\na\\tb\\nc  1\né        -\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
