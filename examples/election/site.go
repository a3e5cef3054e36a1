package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/channel/ring"
	"github.com/djinn/djinn/examples/internal/cmdline"
	"github.com/djinn/djinn/examples/internal/demo"
)

// runRing runs each device as a process, and reports on two elections.
func runRing(ctx context.Context, site *demo.Site) error {
	seen := newObserver()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var killed atomic.Int64
	living := map[int64]*demo.Device{}
	fmt.Printf("Starting %d devices that know only the ring's name.\n", *devices)
	for id := int64(1); id <= int64(*devices); id++ {
		device, err := site.Start(func(line string) { seen.note(id, line) },
			"--ring=demo", "--json", fmt.Sprint("--name=", cmp.Or(cmdline.Name, "demo"), "-", id),
			fmt.Sprint("--id=", id), fmt.Sprint("--algorithm=", algorithm), fmt.Sprint("--lease=", *lease))
		if err != nil {
			return err
		}
		living[id] = device
		go func() {
			if <-device.Done(); id != killed.Load() {
				fail(fmt.Errorf("device %d has stopped", id))
			}
		}()
	}
	leader, err := seen.report(ctx, slices.Sorted(maps.Keys(living)))
	if err != nil {
		return err
	}
	fmt.Printf("\nKilling device %d. The others find out when its lease of %v ends.\n", leader, *lease)
	killed.Store(leader)
	living[leader].Kill()
	delete(living, leader)
	_, err = seen.report(ctx, slices.Sorted(maps.Keys(living)))
	return err
}

// An observer collects what the devices print.
type observer struct {
	changed chan struct{}

	mu        sync.Mutex
	histories map[int64][]ring.Status // Of each device's latest epoch.
}

func newObserver() *observer {
	return &observer{changed: make(chan struct{}, 1), histories: map[int64][]ring.Status{}}
}

func (o *observer) note(id int64, line string) {
	var status ring.Status
	if err := json.Unmarshal([]byte(line), &status); err != nil {
		fmt.Printf("device %d: %s\n", id, line)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.latest(id).Epoch != status.Epoch {
		o.histories[id] = nil
	}
	o.histories[id] = append(o.histories[id], status)
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

func (o *observer) latest(id int64) ring.Status {
	if history := o.histories[id]; len(history) > 0 {
		return history[len(history)-1]
	}
	return ring.Status{}
}

// report waits until exactly these devices have elected a leader, and prints how.
func (o *observer) report(ctx context.Context, ids []int64) (leader int64, err error) {
	timeUp := time.After(*lease + 30*time.Second)
	for {
		o.mu.Lock()
		if order := o.settled(ids); order != nil {
			defer o.mu.Unlock()
			o.print(order)
			return o.latest(ids[0]).Leader, nil
		}
		o.mu.Unlock()
		select {
		case <-o.changed:
		case <-timeUp:
			return 0, fmt.Errorf("devices %v elected no leader", ids)
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// settled returns ids in ring order if they form one ring and agree on its leader.
func (o *observer) settled(ids []int64) (order []int64) {
	first := o.latest(ids[0])
	for id := ids[0]; !slices.Contains(order, id); id = o.latest(id).Successor {
		if s := o.latest(id); s.Leader == 0 || s.Leader != first.Leader || s.Epoch != first.Epoch {
			return nil
		}
		order = append(order, id)
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), ids) {
		return nil
	}
	return order
}

func (o *observer) print(order []int64) {
	end := o.latest(order[0])
	fmt.Printf("\nEpoch %d, %v election on the ring %v\n", end.Epoch, algorithm, order)
	// A device's nth value is the one that it stood for in phase n, or its nth in a flood.
	var rounds [][]string
	messages := 0
	for _, id := range order {
		messages += o.latest(id).Messages
		values := []int64{id}
		for _, s := range o.histories[id] {
			if s.Value != values[len(values)-1] {
				values = append(values, s.Value)
			}
		}
		for round, value := range values {
			if round == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round] = append(rounds[round], fmt.Sprintf("%d sends %d", id, value))
		}
	}
	for i, round := range rounds {
		fmt.Printf("  round %d: %s\n", i+1, strings.Join(round, ", "))
	}
	fmt.Printf("Device %d leads %d devices after %d messages (the bound is %d), and one more lap has told them all.\n",
		end.Leader, len(order), messages, algorithm.Bound(len(order)))
}
