package endtoend

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// A flakyStore is the real machine behind a way that drops, repeats and reorders batches.
// It starts at version 1, and is often replaced by its own snapshot.
type flakyStore struct {
	*machine.Machine
	t     *testing.T
	start time.Time
	late  sync.WaitGroup

	mu       sync.Mutex
	random   *rand.Rand
	faults   int // in a hundred batches
	version  wire.Version
	leader   func(wire.Batch[codec.Raw]) (wire.Answer, error) // takes the batches instead, if it is set
	sessions map[uuid.UUID]bool
	// The furthest that a batch was ahead, at each version.
	mostAhead map[wire.Version]uint8
}

func newFlakyStore(t *testing.T, s *site.Site, seed uint64, faults int) *flakyStore {
	f := &flakyStore{
		Machine: machine.NewMachine(), t: t, start: time.Now(), random: rand.New(rand.NewPCG(seed, 2)), faults: faults,
		sessions: map[uuid.UUID]bool{}, mostAhead: map[wire.Version]uint8{},
	}
	member := memberitem.Member{Name: "flaky", Store: uuid.New(), Epoch: 1, ID: uuid.New(), Leader: true}
	f.Begin(0, raftlog.Identity{ID: member.Store, Epoch: member.Epoch})
	f.moveTo(wire.Version1)
	item := lookup.Item{ID: member.ID, Types: []string{memberitem.Type}, Name: member.Name, Attributes: []tuple.Tuple{member.Attribute()}}
	methods := remote.Methods{wire.MethodSubmit: remote.Func(f.submit), wire.MethodListen: remote.StreamFunc(f.listen)}
	_, err := s.Node("flaky").Register(t.Context(), item, lookup.Handler(methods))
	wantError(t, err, nil)
	t.Cleanup(f.late.Wait)
	return f
}

func (f *flakyStore) moveTo(version wire.Version) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version = version
	f.Upgrade(time.Since(f.start), version)
}

func (f *flakyStore) submit(_ context.Context, b wire.Batch[codec.Raw]) (wire.Answer, error) {
	f.mu.Lock()
	fault, delay := f.random.IntN(5), time.Duration(f.random.IntN(20_000))*time.Microsecond
	if f.random.IntN(100) >= f.faults {
		fault = -1
	}
	leader := f.leader
	f.mu.Unlock()
	if leader != nil {
		return leader(b)
	}
	later := func() {
		time.Sleep(delay)
		_, _ = f.apply(b)
	}
	time.Sleep(time.Duration(b.Number % 1024)) // Calls that arrive together mostly keep their order.
	switch fault {
	case 0: // It is refused.
		return wire.Answer{}, wire.ErrNotLeader
	case 1: // It is dropped.
		return wire.Answer{}, remote.ErrOutcomeUnknown
	case 2: // It runs when the client has given up on it, or its answer is dropped.
		f.late.Go(later)
		return wire.Answer{}, remote.ErrOutcomeUnknown
	case 3: // It comes twice.
		f.late.Go(later)
	case 4: // Later ones overtake it.
		time.Sleep(delay)
	}
	return f.apply(b)
}

func (f *flakyStore) apply(b wire.Batch[codec.Raw]) (wire.Answer, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sessions[uuid.UUID(b.Session)], f.mostAhead[f.version] = true, max(f.mostAhead[f.version], b.Ahead)
	now := time.Since(f.start)
	if f.random.IntN(20) == 0 {
		var snapshot bytes.Buffer
		if f.Snapshot(now)(&snapshot) != nil || f.Restore(now, &snapshot) != nil {
			f.t.Error("the machine cannot be restored from its snapshot")
		}
	}
	command, err := codec.Marshal(machine.Command[wire.Batch[codec.Raw]]{Batch: b})
	if err != nil {
		return wire.Answer{}, err
	}
	f.Advance(now)
	result := f.Apply(now, string(command))
	if f.version >= wire.Version2 {
		result.Answer.Window = wire.MaxWindow
	}
	return result.Answer, result.Err
}

func (f *flakyStore) listen(ctx context.Context, from wire.Listen, send func([]wire.Reply) error) error {
	for {
		replies, posted, err := f.OutboxAfter(from.Session, from.Heard)
		if from.Heard += uint64(len(replies)); len(replies) > 0 {
			err = send(replies)
		} else if err == nil {
			err = wake.On(ctx, posted)
		}
		if err != nil {
			return err
		}
	}
}

// contents returns the numbers of a space's tuples, oldest first, once every session has run out.
func (f *flakyStore) contents(space string) []int64 {
	f.Advance(time.Since(f.start) + time.Hour)
	page, err := f.Query(f.t.Context(), &wire.Op{Kind: wire.Scan, Space: space, Templates: anything, Max: 10_000})
	wantError(f.t, err, nil)
	return numbersOf(page.Tuples)
}
