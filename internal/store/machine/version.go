package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
)

// stepSince gives the first version that has each field of a [Command].
var stepSince = map[string]wire.Version{
	"limits": wire.Version1, "batch": wire.Version1, "renew": wire.Version1, "cancel": wire.Version1,
	"detach": wire.Version1, "prepare": wire.Version1, "finish": wire.Version1, "decide": wire.Version1,
	"told": wire.Version1, "relay": wire.Version1, "found": wire.Version2, "sifted": wire.Version2,
	"date": wire.Version2,
}

// StepSince returns the version that a store must have before the leader logs an encoded [Command].
func StepSince(command codec.Raw) (wire.Version, error) {
	fields, err := codec.Decode[map[string]codec.Raw](command)
	since := wire.Version1
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if stepSince[name] == 0 {
			return 0, fmt.Errorf("the step %.32q is unknown", name)
		}
		since = max(since, stepSince[name])
	}
	return since, err
}

// Upgrade moves to the rules of a later version. Until then the machine must
// compute exactly what the members of its version do, down to the text of errors.
func (m *Machine) Upgrade(now time.Duration, version wire.Version) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now = now; !m.bounded() {
		for _, w := range m.works {
			w.recountSpaces()
		}
		m.leastCap.Store(min(2*int64(m.bytes), version1Cap) + int64(m.indexBytes))
	}
	m.version = version
}

// Halted names the operation that the machine could not apply, if there was one.
func (m *Machine) Halted() error { return m.halted }

// haltAtUnknown reports whether b has an operation that this program lacks. From
// version 2 a leader logs only those that it has, so refusing one would leave this
// member with a state of its own.
func (m *Machine) haltAtUnknown(b *batch) bool {
	if m.version < wire.Version2 {
		return false
	}
	for i := range b.Ops {
		if kind := b.Ops[i].Kind; kind.Since() == 0 {
			m.halted = fmt.Errorf("operation %d is unknown", kind)
			return true
		}
	}
	return false
}

// canRead reports whether the members of the store's version can decode b, which may be nil.
// A leader of version 1 logs conditions that it lacks, and such a command must change nothing, not even the time.
func (m *Machine) canRead(b *batch) bool {
	return b == nil || m.version >= wire.Newest ||
		!slices.ContainsFunc(b.Ops, func(op wire.Op) bool { return op.ConditionsSince() > max(m.version, wire.Version1) })
}

// refuseEmpty answers a command with no step that this program has. It may have another.
func (m *Machine) refuseEmpty(encoded string) error {
	_, m.halted = StepSince(codec.Raw(encoded))
	return fault.Invalidf("empty command")
}

// checkVersion refuses an operation that is too new, as the members that lack it do.
func (m *Machine) checkVersion(op *wire.Op) error {
	if m.version < wire.Version2 {
		op.ForVersion1()
	}
	if op.Kind.Since() <= m.version {
		return nil
	}
	if name, isMailbox := strings.CutPrefix(op.Space, wire.MailboxPrefix); isMailbox && m.mailbox(op.Space) == nil {
		return wire.NoMailbox(name)
	}
	return wire.NoOperation(op.Kind)
}
