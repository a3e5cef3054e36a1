// Package shape defines the JSON that Djinn shows to people and to other languages.
// The command line and the gateways all use these types, so that they cannot drift apart.
//
// A type of the public API that has JSON tags, such as lookup.Item, is its own shape.
// Durations are in seconds, and a new field says so in its name.
package shape

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/djinn/djinn/internal/base/display"
)

// Line returns v as one line of JSON, with its newline, that is safe to print on
// a terminal. If v is a nil slice, the line is [] and not null.
func Line(v any) ([]byte, error) {
	if value := reflect.ValueOf(v); value.Kind() == reflect.Slice && value.IsNil() {
		if _, spellsItself := v.(json.Marshaler); !spellsItself {
			return []byte("[]\n"), nil
		}
	}
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return append([]byte(display.JSON(strings.TrimSuffix(line.String(), "\n"))), '\n'), err
}

// Array makes a field with no elements show as [] and not null.
func Array[T any](elements []T) []T { return append([]T{}, elements...) }
