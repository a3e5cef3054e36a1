package machine

import (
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
			m.putRegister(sp, step.Name, wire.Register{Value: step.Value, Version: m.nextSerial()})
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
