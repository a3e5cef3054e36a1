package machine

import (
	"errors"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/tuple"
)

func TestAWatchThatFallsBehindHasToStartAgain(t *testing.T) {
	r := newRig(t)
	watcher, writer := r.open(), r.open()
	watcher.do(wire.Op{Kind: wire.WatchRegisters, Space: "s", Templates: anything})
	value, _ := tuple.ValueOf(strings.Repeat("x", 1_000_000))
	for range maxOutbox/1_000_000 + 3 {
		writer.do(wire.Op{Kind: wire.Write, Space: "s", Registers: []wire.RegisterStep{{Name: "r", Set: true, Value: value}}})
	}
	outbox := r.sessions[watcher.id].outbox
	if last := outbox[len(outbox)-1]; !errors.Is(last.Err(), wire.ErrAgain) {
		t.Errorf("the last of %d replies has the error %v", len(outbox), last.Err())
	}
	checkInvariants(t, r.Machine)
}
