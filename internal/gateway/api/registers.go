package api

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

func (r *Request) registerOf() *space.Register[tuple.Value] {
	return space.NewRegister[tuple.Value](r.space(), r.Params.Get("register"))
}

func getRegister(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) (shape.Register, error) {
		value, version, err := r.registerOf().Get(ctx)
		return shape.Register{Value: value, Version: version}, err
	})
}

func putRegister(r *Request) (any, error) {
	var value tuple.Value
	r.decode(&value)
	return r.setRegister(value)
}

func clearRegister(r *Request) (any, error) { return r.setRegister(tuple.Value{}) }

// setRegister stores value, or clears the register for null, if it has the version that the request may name.
func (r *Request) setRegister(value tuple.Value) (any, error) {
	if !r.Params.Has("version") {
		return r.perform(func(ctx context.Context) error { return r.registerOf().Set(ctx, value) })
	}
	version, err := strconv.ParseUint(r.Params.Get("version"), 10, 63)
	if err != nil {
		r.fail(fault.Invalidf("version=%q is not a whole number", r.Params.Get("version")))
	}
	return r.perform(func(ctx context.Context) error {
		stored, err := r.registerOf().CompareAndSet(ctx, version, value)
		if err == nil && !stored {
			return fault.Errorf(shape.ErrChanged, "the register does not have version %d", version)
		}
		return err
	})
}

func listRegisters(r *Request) (any, error) {
	return answer(r, 0, func(ctx context.Context) ([]space.Value, error) {
		values, err := space.Values(ctx, r.space())
		if err != nil {
			return nil, err
		}
		size := 0
		for _, v := range values {
			size += len(v.Name) + wire.ValueSize(v.Value)
		}
		return values, r.Charge(size)
	})
}

// watchRegisters gives the event "value" for each register that is set or named, then "synced", and then "value" for each change.
func watchRegisters(r *Request) (any, error) {
	in, names := r.space(), r.Params["name"]
	return r.events(func(ctx context.Context) (iter.Seq2[Event, error], error) {
		ctx, cancel := context.WithCancelCause(ctx)
		next, stop := iter.Pull2(space.WatchValues(ctx, in, names...))
		end := func() { cancel(nil); stop() }
		impatient := time.AfterFunc(workTimeout, func() { cancel(space.ErrNoStore) })
		current, err, _ := next()
		if impatient.Stop(); err != nil {
			if errors.Is(context.Cause(ctx), space.ErrNoStore) {
				err = fault.Errorf(space.ErrNoStore, "no store answered within %v", workTimeout)
			}
			end()
			return nil, err
		}
		return func(yield func(Event, error) bool) {
			defer end()
			if !yieldValues(shape.WithUnset(current, names), nil, yield) || !yield(Bare("synced"), nil) {
				return
			}
			for {
				if changes, err, more := next(); !more || !yieldValues(changes, err, yield) {
					return
				}
			}
		}, nil
	})
}

func yieldValues(values []space.Value, err error, yield func(Event, error) bool) bool {
	if err != nil {
		return yield(orGap(Event{}, err))
	}
	for _, v := range values {
		if !yield(Event{"value", v}, nil) {
			return false
		}
	}
	return true
}
