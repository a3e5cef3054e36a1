package merge

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/tuple"
)

// A registrarModel holds one item or none, and may go back to any earlier state.
type registrarModel struct {
	id      uuid.UUID
	held    *State
	source  *Source           // nil while it is out of reach
	backlog []func(s *Source) // what a watcher that resumes is told
}

func (m *registrarModel) tell(news func(*Source)) {
	if m.source != nil {
		news(m.source)
	} else {
		m.backlog = append(m.backlog, news)
	}
}

func (m *registrarModel) connect(r *rig, snapshot, warming bool) {
	if m.source == nil {
		m.source = r.Connect(m.id)
	}
	if snapshot || m.source.Cursor == (catalog.Cursor{}) {
		if r.Reset(m.source); m.held != nil {
			r.Put(m.source, m.held, r.now)
		}
	} else {
		for _, news := range m.backlog {
			news(m.source)
		}
	}
	m.backlog = nil
	r.Synced(m.source, catalog.Cursor{Epoch: 1}, warming, r.now)
}

func TestViewEndsUpAsALookupWould(t *testing.T) {
	reasons := []catalog.Reason{catalog.Expired, catalog.Cancelled, catalog.Unmatched}
	for seed := range uint64(5000) {
		random, r := rand.New(rand.NewPCG(seed, 3)), &rig{now: 1}
		r.OnChange = func(Change) {}
		anyState := func() *State {
			item := catalog.Item{ID: theID, Attributes: []tuple.Tuple{tuple.Must("A", tuple.Fields{"n": random.IntN(2)})}}
			return &State{Record: catalog.Record{Item: item, Stamp: stamp(1+random.Uint64N(2), random.Uint64N(2))}}
		}
		models := []*registrarModel{{id: uuid.UUID{'a'}}, {id: uuid.UUID{'b'}}, {id: uuid.UUID{'c'}}}
		for range 20 {
			switch m, op := models[random.IntN(len(models))], random.IntN(8); {
			case op < 2:
				state := anyState()
				m.held = state
				m.tell(func(s *Source) { r.Put(s, state, r.now) })
			case op < 4 && m.held != nil:
				last, reason := m.held.Stamp, reasons[random.IntN(len(reasons))]
				if m.held = nil; reason == catalog.Unmatched {
					last.Version++
				}
				m.tell(func(s *Source) { r.Remove(s, theID, last, Cause{Reason: reason}, r.now) })
			case op == 4 && m.source != nil:
				r.Disconnect(m.source, r.now)
				m.source = nil
			case op == 5: // a rollback
				m.held = []*State{nil, anyState()}[random.IntN(2)]
				m.connect(r, true, true)
			case op == 6:
				r.pass(time.Duration(random.IntN(8)) * time.Second)
			default:
				m.connect(r, false, false)
			}
		}
		var want *State
		for _, m := range models {
			if m.connect(r, false, false); m.held != nil && (want == nil || m.held.Precedence(&want.Record) > 0) {
				want = m.held
			}
		}
		r.pass(echoTime)
		if got, _ := r.Get(theID); (got == nil) != (want == nil) || got != nil && !got.same(want) {
			t.Fatalf("seed %d: the view has %v, and a lookup %v", seed, got, want)
		}
		if r.pass(echoTime); want == nil && len(r.items) > 0 {
			t.Fatalf("seed %d: the view remembers an item that nobody holds", seed)
		}
	}
}
