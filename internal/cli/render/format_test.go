package render

import (
	"errors"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func TestOnlyAFormatThatShowsTheHolderNeedsTheStore(t *testing.T) {
	for text, want := range map[string]error{"{{.Name}} {{json .}}": nil, "{{.Reserved}}": space.ErrNoStore} {
		f, err := ParseFormat(text)
		if err == nil {
			_, err = f.Lines([]lookup.Item{{Name: "scope-1"}}, func(lookup.Item) (string, error) { return "", space.ErrNoStore })
		}
		if !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", text, err, want)
		}
	}
}

func TestJSONInAFormatEscapesOnce(t *testing.T) {
	f, err := ParseFormat(`{{.Name}} {{.Name | json}} {{.Attr "notes" | json}}`)
	if err != nil {
		t.Fatal(err)
	}
	item := lookup.Item{Name: "a\x1b", Attributes: []tuple.Tuple{tuple.Must("Attr", tuple.Fields{"notes": []string{"b\nc"}})}}
	if got, err := f.Lines([]lookup.Item{item}, nil); err != nil || got != `a\x1b "a\u001b" ["b\nc"]`+"\n" {
		t.Errorf("got %s, %v", got, err)
	}
}
