package machine

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/store/wire"
)

func TestEveryStepHasAVersion(t *testing.T) {
	for field := range reflect.TypeFor[Command[codec.Raw]]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("djinn"), ","); stepSince[name] == 0 {
			t.Errorf("stepSince lacks %q", name)
		}
	}
}

func TestAnUnknownOperationHaltsBeforeAnyOfItsBatchRuns(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.apply(Command[*batch]{Batch: p.batchOf(writeOp(job(1)), wire.Op{Kind: 200})})
	if err := r.Halted(); err == nil || !strings.Contains(err.Error(), "200") || r.visible("s") != 0 {
		t.Errorf("the machine says %v, and holds %d tuples", err, r.visible("s"))
	}
}

func TestAnUnknownStepHaltsAndAnEmptyOneDoesNot(t *testing.T) {
	r := newRig(t)
	if result := r.apply(Command[*batch]{}); result.Err == nil || r.Halted() != nil {
		t.Fatalf("an empty command gave %v, and the machine says %v", result.Err, r.Halted())
	}
	novel, _ := codec.Marshal(map[string]int{"novel": 1})
	if r.Apply(0, string(novel)); r.Halted() == nil {
		t.Error("an unknown step was passed over")
	}
}

func TestVersion1RefusesLaterOperationsAsItsMembersDo(t *testing.T) {
	r := newRig(t)
	r.version = wire.Version1
	if err := r.Restore(0, bytes.NewReader(snapshotOf(t, r.Machine, 0))); err != nil || r.version != wire.Version1 {
		t.Fatalf("its snapshot gave version %d, %v", r.version, err)
	}
	p := r.open()
	for kind := range wire.Kind(255) {
		if kind.Since() != wire.Version1 {
			got, want := p.do(wire.Op{Kind: kind}).Failure, wire.Failed(wire.NoOperation(kind)).Failure
			if !reflect.DeepEqual(got, want) || r.Halted() != nil {
				t.Fatalf("operation %d gave %v, and the machine says %v", kind, got, r.Halted())
			}
		}
	}
}
