package machine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/store/wire"
)

// errStartOver ends a scan whose context has ended, or whose space is no longer the one that it began on.
var errStartOver = errors.New("the scan must start over")

// Query answers an operation that changes nothing. Commands go on being applied while it scans.
func (m *Machine) Query(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	if op.Txn != uuid.Nil || op.Wait != wire.NoWait {
		return wire.Reply{}, fault.Invalidf("a query cannot wait or be part of a transaction")
	}
	reply, err := m.query(ctx, op)
	for errors.Is(err, errStartOver) {
		if err = ctx.Err(); err == nil {
			reply, err = m.query(ctx, op)
		}
	}
	if rest := reply.Rest; rest != nil {
		slices.SortFunc(rest.Spaces, func(a, b wire.SpaceInfo) int { return strings.Compare(a.Name, b.Name) })
		slices.SortFunc(rest.Mailboxes, func(a, b wire.MailboxInfo) int { return strings.Compare(a.Name, b.Name) })
	}
	return reply, err
}

func (m *Machine) query(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	err := m.check(op)
	if err != nil {
		return wire.Reply{}, err
	}
	var rest wire.Rest
	switch op.Kind {
	case wire.Read:
		return m.read(ctx, op)
	case wire.Scan:
		return m.readPage(ctx, op)
	case wire.Inspect:
		return m.inspect(ctx, op)
	case wire.Registers:
		return m.listRegisters(op), nil
	case wire.Observe:
		return m.observe(op), nil
	case wire.Locks:
		rest.Locks, err = m.listLocks(op)
		rest.Age = m.ageOf(op.Lease)
	case wire.Place:
		return m.place(op), nil
	case wire.Count:
		return m.count(ctx, op)
	case wire.Get:
		rest.Registers = make([]wire.Register, 1)
		if sp := m.spaces[op.Space]; sp != nil {
			rest.Registers[0] = sp.registers[op.Name]
		}
	case wire.Spaces:
		rest.Spaces = m.listSpaces()
	case wire.Mailboxes:
		rest.Mailboxes = m.listMailboxes(op.Space)
	case wire.Transactions:
		rest.Transactions = m.listTransactions()
	case wire.Status:
		_, rest.State, err = m.status(*op.Ref)
	default:
		err = fault.Invalidf("operation %d is not a query", op.Kind)
	}
	return wire.Reply{Rest: &rest}, err
}

// peek answers at once if it can. Otherwise it returns a scan, once the space has settled.
func (m *Machine) peek(ctx context.Context, name string, want wanted) (haul, *scan) {
	sp := m.spaces[name]
	if sp == nil || m.unsettled[name] == 0 {
		if h := sp.glance(want, allowance{steps: leastSteps}); h.complete() {
			return h, nil
		}
	}
	s := m.newScan(ctx, sp)
	s.awaitSettled()
	return haul{}, s
}

func (m *Machine) read(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	want := wantedBy(op, nil)
	h, s := m.peek(ctx, op.Space, want)
	if s != nil {
		if h.stored = s.oldest(want); !s.goesOn() {
			return wire.Reply{}, errStartOver
		}
	}
	if len(h.stored) == 0 {
		return wire.Reply{}, wire.ErrNoMatch
	}
	return wire.Reply{Tuples: tuplesOf(h.stored)}, nil
}

// oldest returns the oldest wanted tuple, or none, as of the instant when it returns.
func (s *scan) oldest(want wanted) []*storedTuple {
	defer s.followChanges()()
	var seen []*storedTuple // holds every usable match up to want.after
	for s.goesOn() {
		found := s.find(want).stored
		if want.after = endless; len(found) > 0 {
			want.after, seen = found[0].serial, append(seen, found[0])
		}
		s.catchUp(want.templates, func(st *storedTuple) {
			if want.usable(st) {
				seen = append(seen, st)
			}
		})
		seen = oldestFirst(slices.DeleteFunc(seen, func(st *storedTuple) bool { return !want.usable(st) }))
		if want.after == endless || len(seen) > 0 && seen[0].serial <= want.after {
			break
		}
	}
	return seen[:min(len(seen), 1)]
}

func (m *Machine) readPage(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	want, err := m.wantedInPage(op, nil)
	if err != nil {
		return wire.Reply{}, err
	}
	h, err := m.findPage(ctx, op.Space, want)
	if err != nil {
		return wire.Reply{}, err
	}
	return h.page(want), nil
}

func (m *Machine) findPage(ctx context.Context, space string, want wanted) (haul, error) {
	h, s := m.peek(ctx, space, want)
	if s != nil {
		if h = s.find(want); !s.goesOn() {
			return haul{}, errStartOver
		}
	}
	return h, nil
}

// count returns how many tuples match as of the instant when it returns.
func (m *Machine) count(ctx context.Context, op *wire.Op) (reply wire.Reply, err error) {
	sp, first := m.spaces[op.Space], op.Templates[0]
	if sp == nil {
		return reply, nil
	}
	allInView := len(m.works)+len(m.unsettled) == 0 && (sp.leases == nil || m.tupleLeases.Next() > *m.advanced)
	if allInView && first.Type() == "" && len(first.Conditions()) == 0 {
		return wire.Reply{Number: uint64(sp.holds[free])}, nil
	}
	counted := map[index.Ref]uint64{} // a bit for each ref
	recount := func(st *storedTuple) {
		word, bit := st.ref/64, uint64(1)<<(st.ref%64)
		if was, is := counted[word]&bit != 0, st.canRead(nil); is && !was {
			counted[word], reply.Number = counted[word]|bit, reply.Number+1
		} else if was && !is {
			counted[word], reply.Number = counted[word]&^bit, reply.Number-1
		}
	}
	s := m.newScan(ctx, sp)
	defer s.followChanges()()
	for _, t := range op.Templates {
		s.walk(t, wanted{through: endless, inView: true}, recount, func() bool { return false })
	}
	if s.catchUp(op.Templates, recount); !s.goesOn() {
		return wire.Reply{}, errStartOver
	}
	return reply, nil
}

func (m *Machine) listSpaces() (infos []wire.SpaceInfo) {
	for _, sp := range m.spaces {
		if sp.box != nil {
			continue
		}
		infos = append(infos, wire.SpaceInfo{
			Name: sp.name, Tuples: sp.holds[free], Claimed: sp.holds[claimed],
			Waiters: sp.reading + sp.taking, Bytes: sp.bytes, Delayed: sp.holds[delayed], Registers: len(sp.registers),
		})
	}
	return infos
}

func (m *Machine) listTransactions() (infos []wire.TxnInfo) {
	for _, t := range sortedBy(m.txns, (*transaction).rank) {
		info := wire.TxnInfo{Ref: t.ref, State: t.state, Managed: true, Participants: slices.Clone(t.participants)}
		if w := m.works[t.ref.ID]; w != nil {
			info.Tuples = len(w.stored)
		}
		infos = append(infos, info)
	}
	for _, w := range sortedBy(m.works, (*work).rank) {
		if w.foreign {
			infos = append(infos, wire.TxnInfo{Ref: w.ref, State: w.foreignState(), Tuples: len(w.stored)})
		}
	}
	return infos
}
