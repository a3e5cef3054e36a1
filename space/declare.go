package space

import (
	"cmp"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/djinn/djinn/internal/base/codec"
)

var declared sync.Map // of reflect.Type

// declare logs a field of T that cannot travel, once for each type.
func declare[T any]() {
	t := reflect.TypeFor[T]()
	if verdict := codec.Inspect(t); verdict != (codec.Verdict{}) {
		if _, logged := declared.LoadOrStore(t, true); !logged {
			slog.Warn("a space has a type with a field that cannot travel", "type", t, "err", cmp.Or(verdict.Send, verdict.Doubt))
		}
	}
}

func typeErr[T any]() error {
	t := reflect.TypeFor[T]()
	if err := codec.Inspect(t).Send; err != nil {
		return fmt.Errorf("%v: %w", t, err)
	}
	return nil
}

// Err names a field of T that cannot be stored. It contacts nobody. [Of] logs the same.
func (s *Typed[T]) Err() error { return typeErr[T]() }

// Err names a field of T that cannot be stored. It contacts nobody. [NewRegister] logs the same.
func (r *Register[T]) Err() error { return typeErr[T]() }
