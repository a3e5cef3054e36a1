package machine

import (
	"bytes"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// The members of the first release cannot decode such a batch, so none of it may run here either.
func TestVersion1AppliesNoBatchWithALaterCondition(t *testing.T) {
	later := tuple.Where("fw:>=v1.9", "!owner?")
	for _, op := range []wire.Op{
		{Kind: wire.Take, Templates: []tuple.Template{later}},
		{Kind: wire.Attach, Source: &wire.Source{Templates: []tuple.Template{later}}},
		{Kind: wire.Attach, Source: &wire.Source{Items: &catalog.Query{Conditions: later.Conditions()}}},
		{Kind: wire.Attach, Source: &wire.Source{Items: &catalog.Query{Having: []tuple.Template{later}}}},
	} {
		command, err := codec.Marshal(Command[*batch]{Batch: &batch{Session: leasing.ID{1}, Ops: []wire.Op{op}}})
		if err != nil {
			t.Fatal(err)
		}
		for version, runs := range map[wire.Version]bool{wire.Version1: false, wire.Version2: true} {
			r := newRig(t)
			r.version = version
			before := snapshotOf(t, r.Machine, 0)
			result := r.Apply(time.Second, string(command))
			if changed := !bytes.Equal(before, snapshotOf(t, r.Machine, 0)); changed != runs || runs != (result.Err == nil) {
				t.Errorf("version %d: changed is %v, and the error %v", version, changed, result.Err)
			}
		}
	}
}
