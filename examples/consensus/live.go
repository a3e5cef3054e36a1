package main

import (
	"context"
	"fmt"
	"time"

	"github.com/djinn/djinn/space"
)

const (
	stalledLine = "standing still"
	rereadPause = 200 * time.Millisecond
)

// registers is one device's view of the shared memory, in the store.
type registers struct {
	own, other *space.Register[bool]
	flag       *space.Flag
}

func newRegisters(s *space.Space, name, device string) registers {
	other := map[string]string{"A": "B", "B": "A"}[device]
	return registers{
		own:   space.NewRegister[bool](s, name+"/"+device),
		other: space.NewRegister[bool](s, name+"/"+other),
		flag:  space.NewFlag(s, name+"/flag"),
	}
}

// do performs the device's next operation.
func (r registers) do(ctx context.Context, d device) (result, error) {
	switch d.next {
	case writeOwn:
		// A plain write would do, but a second run could then change a preference that has won.
		first, err := r.own.CompareAndSet(ctx, 0, d.preference)
		if err == nil && !first {
			err = fmt.Errorf("device %s has already taken part under this name; choose another --name", d.name)
		}
		return result{}, err
	case testAndSet:
		wasSet, err := r.flag.TestAndSet(ctx)
		return result{set: wasSet}, err
	default:
		value, version, err := r.other.Get(ctx)
		return result{set: version > 0, value: value}, err
	}
}

// runDevice drives the state machine until it decides.
func runDevice(ctx context.Context, d device, memory registers) error {
	for steps := 0; ; steps++ {
		if steps == *stallAfter {
			fmt.Println(stalledLine)
			<-ctx.Done()
			return ctx.Err()
		}
		if d.next == finished {
			return nil
		}
		r, err := memory.do(ctx, d)
		if err != nil {
			return err
		}
		fmt.Println(d.describe(r))
		if d.after(r) == d {
			time.Sleep(rereadPause)
		}
		d = d.after(r)
	}
}
