package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

// registerSize is 0 for a register that is not set.
func registerSize(name string, v tuple.Value) int {
	if v.Kind() == tuple.KindNull {
		return 0
	}
	return len(name) + wire.ValueSize(v) + overhead
}

// testRegisters returns the registers that steps name, and how much setting them would add.
func (sp *space) testRegisters(steps []wire.RegisterStep) (before []wire.Register, growth int, err error) {
	size := 0
	for _, step := range steps {
		r := sp.registers[step.Name]
		if step.IfVersion != nil && *step.IfVersion != r.Version || step.IfSet && r.Version == 0 {
			return nil, 0, wire.ErrConflict
		}
		old := registerSize(step.Name, r.Value)
		before, size = append(before, r), size+old
		if step.Set {
			growth += registerSize(step.Name, step.Value) - old
		}
	}
	return before, growth, atMost("size of the registers of one step", size, tuple.MaxSize+replyBudget)
}

func (m *Machine) setRegisters(sp *space, steps []wire.RegisterStep) {
	for _, step := range steps {
		if step.Set {
			r := wire.Register{Value: step.Value, Version: m.nextSerial()}
			if m.putRegister(sp, step.Name, r); sp.watchers.Len() > 0 {
				m.tellWatchers(sp, registerEvent(step.Name, r))
			}
		}
	}
}

func (m *Machine) putRegister(sp *space, name string, r wire.Register) {
	m.account(sp, registerSize(name, r.Value)-registerSize(name, sp.registers[name].Value), 0)
	if r.Value.Kind() == tuple.KindNull {
		delete(sp.registers, name)
		m.mayBeEmpty(sp)
		return
	}
	if sp.registers == nil {
		sp.registers = map[string]wire.Register{}
	}
	// The value is copied out of its batch. It was decoded once, so neither step can fail.
	encoded, _ := codec.Marshal(r.Value)
	r.Value, _ = codec.Decode[tuple.Value](encoded)
	sp.registers[strings.Clone(name)] = r
}

func registerEvent(name string, r wire.Register) tuple.Tuple {
	event, err := tuple.New(wire.RegisterSetType, tuple.Fields{"name": name, "version": r.Version, "value": r.Value})
	if err != nil {
		return tuple.Must(wire.RegisterSetType, tuple.Fields{"name": name, "version": r.Version, "omitted": true})
	}
	return event
}

// tellWatchers ends a watch that is too far behind. Its client lists the registers at each gap,
// and would never hear of the changes that were dropped after that.
func (m *Machine) tellWatchers(sp *space, event tuple.Tuple) {
	n := notice{tuple: event}
	for _, w := range waitersOf(sp.watchers.matching(&storedTuple{tuple: event, space: sp})) {
		if m.emit(&n, w); w.dropping {
			m.failWaiter(w, wire.ErrAgain)
		}
	}
}

// dropRegisters clears them all, and leaves the count of bytes to the caller.
func (m *Machine) dropRegisters(sp *space) {
	if len(sp.registers) > 0 && sp.watchers.Len() > 0 {
		m.tellWatchers(sp, tuple.Must(wire.SpaceDeletedType, tuple.Fields{"version": m.nextSerial()}))
	}
	sp.registers = nil
}

// listRegisters returns the first page of those that op asks for.
func (m *Machine) listRegisters(op *wire.Op) wire.Reply {
	reply := wire.Reply{Rest: &wire.Rest{Through: m.serial}}
	sp := m.spaces[op.Space]
	if sp == nil {
		return reply
	}
	var names []string
	for _, step := range op.Registers {
		names = append(names, step.Name)
	}
	if names == nil {
		names = slices.Collect(maps.Keys(sp.registers))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= op.Name || sp.registers[name].Version == 0 })
	slices.Sort(names)
	size := 0
	for _, name := range slices.Compact(names) {
		if size > replyBudget {
			reply.Number = 1
			break
		}
		r := sp.registers[name]
		reply.Rest.Names, reply.Rest.Registers = append(reply.Rest.Names, name), append(reply.Rest.Registers, r)
		size += registerSize(name, r.Value)
	}
	return reply
}
