package space

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// A Value is the state of a [Register].
type Value struct {
	Name  string      `json:"name"`
	Value tuple.Value `json:"value"`
	// Version rises with each change, and is 0 while the register is unset.
	Version uint64 `json:"version"`
}

// Values returns the registers of s that are set, by name. Up to 512 KiB of them are read at one instant.
func Values(ctx context.Context, s *Space) ([]Value, error) {
	values, _, err := listValues(ctx, s.place, nil)
	return values, err
}

// listValues also returns a version up to which the list has every change.
func listValues(ctx context.Context, p place, names []string) (values []Value, through uint64, err error) {
	if err := p.outsideTransaction("a register"); err != nil {
		return nil, 0, err
	}
	op := wire.Op{Kind: wire.Registers}
	for _, name := range names {
		op.Registers = append(op.Registers, wire.RegisterStep{Name: name})
	}
	for values = []Value{}; ; op.Name = values[len(values)-1].Name {
		reply, err := p.look(ctx, p.rows[0], op)
		page := reply.More()
		if err != nil {
			return nil, 0, wire.ExplainUpgrade(err, "listing values")
		} else if len(page.Names) != len(page.Registers) {
			return nil, 0, fault.Invalidf("the store's reply lacks the names of its registers")
		}
		if op.Name == "" {
			through = page.Through
		}
		for i, r := range page.Registers {
			values = append(values, Value{page.Names[i], r.Value, r.Version})
		}
		if reply.Number == 0 || len(page.Names) == 0 {
			return values, through, nil
		}
	}
}

// WatchValues follows the named registers of s, or all of them if none is named. The
// first list holds those that are set now, and may be empty. Each later one holds
// what one step changed, with Version 0 for a register that was cleared.
//
// It waits for a store, and lasts through restarts and failovers. If it may have
// missed changes, it yields [events.ErrMissed], and then their net effect, which
// may be empty. Any other error is the last thing yielded.
func WatchValues(ctx context.Context, s *Space, names ...string) iter.Seq2[[]Value, error] {
	return func(yield func([]Value, error) bool) {
		w := valueWatch{place: s.place, names: names, versions: map[string]uint64{}}
		w.nearest = false // A member that lags could be behind the subscription.
		if err := w.run(ctx, yield); err != nil {
			yield(nil, err)
		}
	}
}

type valueWatch struct {
	place
	names []string
	// versions has the registers that the caller knows to be set.
	versions map[string]uint64
	// through is the version up to which the last listing had every change.
	through uint64
}

func (w *valueWatch) run(ctx context.Context, yield func([]Value, error) bool) error {
	feed, err := w.subscribe(ctx)
	if err != nil {
		return wire.ExplainUpgrade(err, "watching values")
	}
	defer feed.Close(context.Canceled)
	changes, err := w.catchUp(ctx)
	if err != nil || !yield(changes, nil) {
		return err
	}
	for seq := uint64(0); ; {
		var event tuple.Tuple
		event, seq, err = feed.Next(ctx, seq)
		_, omitted := event.Get("omitted")
		missed := omitted || errors.Is(err, events.ErrMissed)
		if missed {
			if !yield(nil, fault.Errorf(events.ErrMissed, "changes to the values of %s may have been missed", w.name)) {
				return nil
			}
			changes, err = w.catchUp(ctx)
		} else if err == nil {
			changes = w.apply(event)
		}
		if err != nil || (missed || len(changes) > 0) && !yield(changes, nil) {
			return err
		}
	}
}

func (w *valueWatch) subscribe(ctx context.Context) (*client.Feed, error) {
	op := wire.Op{Kind: wire.WatchRegisters, Wait: wire.Block, Templates: orAll(nil)}
	if n := len(w.names); n > 0 && n < wire.MaxTemplates {
		op.Templates[0] = tuple.Type(wire.SpaceDeletedType)
		for _, name := range w.names {
			op.Templates = append(op.Templates, tuple.Type(wire.RegisterSetType).And(tuple.Compare("name", tuple.Equal, name)))
		}
	}
	if err := w.outsideTransaction("a register"); err != nil {
		return nil, err
	}
	if err := w.address(ctx, w.rows[0], &op); err != nil {
		return nil, err
	}
	return client.Subscribe(ctx, w.rows[:1], op)
}

// catchUp returns how the registers differ from what the caller knows, once the store can say.
func (w *valueWatch) catchUp(ctx context.Context) ([]Value, error) {
	for range backoff.Attempts(ctx, 10*time.Millisecond, time.Second) {
		values, through, err := listValues(ctx, w.place, w.names)
		if errors.Is(err, ErrNoStore) {
			continue
		} else if err != nil {
			return nil, err
		}
		known, changes := w.versions, []Value{}
		w.versions, w.through = map[string]uint64{}, through
		for _, v := range values {
			if w.versions[v.Name] = v.Version; known[v.Name] != v.Version {
				changes = append(changes, v)
			}
			delete(known, v.Name)
		}
		for name := range known {
			changes = append(changes, Value{Name: name})
		}
		slices.SortFunc(changes, func(a, b Value) int { return strings.Compare(a.Name, b.Name) })
		return changes, nil
	}
	return nil, ctx.Err()
}

// apply returns what an event changes. One from before the last listing changes nothing.
func (w *valueWatch) apply(event tuple.Tuple) (changes []Value) {
	var v Value
	for field, value := range event.Fields() {
		switch version, _ := value.Int(); field {
		case "name":
			v.Name = value.String()
		case "value":
			v.Value = value
		case "version":
			v.Version = uint64(version)
		}
	}
	names := []string{v.Name}
	if event.Is(wire.SpaceDeletedType) {
		names = slices.Sorted(maps.Keys(w.versions))
	}
	for _, name := range names {
		switch {
		case v.Version <= max(w.through, w.versions[name]), len(w.names) > 0 && !slices.Contains(w.names, name):
		case v.Value.Kind() != tuple.KindNull:
			w.versions[name], changes = v.Version, append(changes, v)
		case w.versions[name] != 0:
			delete(w.versions, name)
			changes = append(changes, Value{Name: name})
		}
	}
	return changes
}

// Watch yields the register's value now, and then after each change. While it is unset
// that is the zero T. The loop may go on after [events.ErrMissed], as in [WatchValues],
// and after an error for a value that does not fit in a T. Any other error is last.
func (r *Register[T]) Watch(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		first := true
		for changes, err := range WatchValues(ctx, &Space{r.place}, r.name) {
			var value T
			if len(changes) > 0 {
				value, err = valueAs[T](changes[0].Value)
			} else if err == nil && !first {
				continue // It is as it was before the gap.
			}
			if first = false; !yield(value, err) {
				return
			}
		}
	}
}
