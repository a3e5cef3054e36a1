package endtoend

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// An upgraded leader goes without answering a batch, and one that cannot read it takes over.
func TestTheRestOfABatchRunsOnceWhenAnOlderLeaderCannotReadIt(t *testing.T) {
	for _, ran := range []bool{false, true} {
		t.Run(fmt.Sprint("ran ", ran), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := site.New(t)
				s.Server("hub")
				store := newFlakyStore(t, s, 0, 0)
				pool := client.NewPool(s.Context("user"), s.Node("user").Client)
				defer pool.Close()
				r := &rig{Site: s, t: t, user: pool.Client("flaky")}
				r.do(r.user, flush)
				store.failOverToAnOlderLeader(ran)
				s.SetLatency(time.Millisecond)

				absent, err := tuple.ParseCondition("!duplex?")
				wantError(t, err, nil)
				picky := take
				picky.Templates = []tuple.Template{tuple.Template{}.And(absent)}
				r.start(t.Context(), flush) // The next two share the batch after it.
				refused, written := r.start(t.Context(), picky), r.start(t.Context(), writeNumber("s", 1))
				if err := <-refused; !errors.Is(err, fault.ErrInvalid) || errors.Is(err, remote.ErrOutcomeUnknown) {
					t.Errorf("the take gave %v", err)
				}
				wantError(t, <-written, nil)
				r.do(r.user, writeNumber("s", 2))
				if got := store.contents("s"); !slices.Equal(got, []int64{1, 2}) {
					t.Errorf("the space holds %v", got)
				}
			})
		})
	}
}

// failOverToAnOlderLeader does so at the first batch with a later condition, which may run first.
func (f *flakyStore) failOverToAnOlderLeader(runFirst bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	older := false
	f.leader = func(b wire.Batch[codec.Raw]) (wire.Answer, error) {
		i := slices.IndexFunc(b.Ops, func(encoded codec.Raw) bool {
			op, _ := codec.Decode[wire.Op](encoded)
			return op.ConditionsSince() > wire.Version1
		})
		if i < 0 {
			return f.apply(b)
		} else if older {
			return wire.Answer{}, fault.Invalidf("condition: unknown operator 99")
		}
		if older = true; runFirst {
			op, _ := codec.Decode[wire.Op](b.Ops[i])
			b.Ops[i], _ = (&wire.Op{Kind: wire.Refuse, ID: op.ID, Label: "too new"}).Encode()
			_, _ = f.apply(b)
		}
		return wire.Answer{}, remote.ErrOutcomeUnknown
	}
}
