package space

import (
	"context"
	"errors"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A Register is a named value in a space. Every operation on it is atomic, and
// final when it returns. T is anything that a tuple's field can hold.
type Register[T any] struct {
	place place
	name  string
}

// NewRegister returns the register of that name in s. It contacts nobody. A
// register that was never set holds the zero T.
func NewRegister[T any](s *Space, name string) *Register[T] {
	declare[T]()
	return &Register[T]{s.place, name}
}

// Get returns the value and its version. The version rises with each change, and is 0 while unset.
func (r *Register[T]) Get(ctx context.Context) (value T, version uint64, err error) {
	if err := r.place.outsideTransaction("a register"); err != nil {
		return value, 0, err
	}
	return registerValue[T](r.place.look(ctx, r.place.rows[0], wire.Op{Kind: wire.Get, Name: r.name}))
}

func registerValue[T any](reply wire.Reply, err error) (value T, version uint64, _ error) {
	if err != nil {
		return value, 0, err
	}
	registers := reply.More().Registers
	if len(registers) != 1 {
		return value, 0, fault.Invalidf("the store's reply holds no register")
	}
	value, err = valueAs[T](registers[0].Value)
	return value, registers[0].Version, err
}

func valueAs[T any](v tuple.Value) (value T, _ error) {
	encoded, err := codec.Marshal(v)
	if err != nil {
		return value, err
	}
	return codec.Decode[T](encoded)
}

// store sets the register to value, or clears it for nil, if it has the version.
func (r *Register[T]) store(ctx context.Context, value any, ifVersion *uint64) (wire.Reply, error) {
	v, err := tuple.ValueOf(value)
	if err = errors.Join(err, r.place.outsideTransaction("a register")); err != nil {
		return wire.Reply{}, err
	}
	step := wire.RegisterStep{Name: r.name, IfVersion: ifVersion, Set: true, Value: v}
	return r.place.do(ctx, r.place.rows[0], wire.Op{Kind: wire.Write, Registers: []wire.RegisterStep{step}})
}

// Set stores value.
func (r *Register[T]) Set(ctx context.Context, value T) error {
	_, err := r.store(ctx, value, nil)
	return err
}

// Swap stores value and returns what it replaced.
func (r *Register[T]) Swap(ctx context.Context, value T) (T, error) {
	old, _, err := registerValue[T](r.store(ctx, value, nil))
	return old, err
}

// CompareAndSet stores value only if the register still has the version that Get gave, and reports whether it did.
func (r *Register[T]) CompareAndSet(ctx context.Context, version uint64, value T) (bool, error) {
	_, err := r.store(ctx, value, &version)
	if errors.Is(err, wire.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// Update replaces the value with what f makes of it, and returns the new value.
// It calls f again whenever another process got in between.
func (r *Register[T]) Update(ctx context.Context, f func(T) T) (T, error) {
	for {
		value, version, err := r.Get(ctx)
		if err != nil {
			return value, err
		}
		value = f(value)
		if stored, err := r.CompareAndSet(ctx, version, value); stored || err != nil {
			return value, err
		}
	}
}

// Clear unsets the register.
func (r *Register[T]) Clear(ctx context.Context) error {
	_, err := r.store(ctx, nil, nil)
	return err
}

// A Flag is a test-and-set register. Unlike a lock it has no lease: it stays set
// whatever becomes of the process that set it.
type Flag struct{ register *Register[bool] }

// NewFlag returns the flag of that name in s. Flags and registers share their names.
func NewFlag(s *Space, name string) *Flag { return &Flag{NewRegister[bool](s, name)} }

// TestAndSet sets the flag and reports whether it was set already. Of any number
// of callers, exactly one gets false.
func (f *Flag) TestAndSet(ctx context.Context) (wasSet bool, err error) {
	return f.register.Swap(ctx, true)
}

// Reset clears the flag.
func (f *Flag) Reset(ctx context.Context) error { return f.register.Clear(ctx) }
