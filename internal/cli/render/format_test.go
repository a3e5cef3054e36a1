package render

import (
	"errors"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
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
