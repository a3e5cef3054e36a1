package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

const maxSubscriptions = 64

// A mailbox is a leased space with a capacity. Its messages are tuples, which
// readers claim, and its subscriptions write more of them.
type mailbox struct {
	space         *space
	lease         leasing.ID
	capacity      int
	subscriptions []*subscription
}

// A subscription to a space is served by the machine, in the same step as each
// write. One to lookup, a service or the bus is relayed by the leader.
type subscription struct {
	box     *mailbox
	name    string
	serial  uint64
	source  wire.Source
	encoded codec.Raw // the source

	// For a space:
	listener *waiter
	dropping bool // a gap has been reported, and nothing delivered since

	// For a relay:
	progress RelayProgress
	seen     map[uuid.UUID]uint32
}

// RelayProgress is what a new leader needs to carry on with a relay.
type RelayProgress struct {
	Started bool          `djinn:"started,omitempty"`
	Problem string        `djinn:"problem,omitempty"`
	Cursor  events.Cursor `djinn:"cursor,omitempty"`
}

// A SeenItem is the checksum of an item as it was last delivered, or 0 once it is gone.
type SeenItem struct {
	ID  uuid.UUID
	Sum uint32
}

// A RelayStep delivers messages and moves the cursor at once, so none is lost or repeated.
type RelayStep struct {
	Serial   uint64
	Messages []tuple.Tuple `djinn:"messages,omitempty"`
	Seen     []SeenItem    `djinn:"seen,omitempty"`
	Progress RelayProgress
}

// mailbox returns the mailbox whose space has that name, or nil.
func (m *Machine) mailbox(space string) *mailbox {
	if sp := m.spaces[space]; sp != nil {
		return sp.box
	}
	return nil
}

func (box *mailbox) name() string { return strings.TrimPrefix(box.space.name, wire.MailboxPrefix) }

func (m *Machine) createMailbox(op *wire.Op) {
	sp := m.space(op.Space)
	if sp.box == nil {
		sp.box = &mailbox{space: sp}
	}
	m.held.Remove(sp.box.lease)
	sp.box.lease, sp.box.capacity = op.Lease, op.Max
	m.held.Grant(op.Lease, sp.box, op.Term, m.now)
}

func (box *mailbox) end(m *Machine, _ ending) { m.deleteSpace(box.space) }

// closeMailbox leaves a plain space, for the caller to empty.
func (m *Machine) closeMailbox(box *mailbox) {
	m.held.Remove(box.lease)
	for _, s := range slices.Clone(box.subscriptions) {
		m.dropSubscription(s)
	}
	sp := box.space
	sp.box = nil
	for _, in := range sp.interests() {
		for _, w := range waitersOf(in.All()) {
			m.failWaiter(w, wire.NoMailbox(box.name()))
		}
	}
}

func (box *mailbox) subscription(name string) *subscription {
	if i := slices.IndexFunc(box.subscriptions, func(s *subscription) bool { return s.name == name }); i >= 0 {
		return box.subscriptions[i]
	}
	return nil
}

// attach keeps a subscription that is already as asked, and with it its cursor.
func (m *Machine) attach(op *wire.Op) error {
	box, source := m.mailbox(op.Space), op.Source.Encode()
	switch old := box.subscription(op.Name); {
	case old != nil && old.encoded == source:
		return nil
	case old != nil:
		m.dropSubscription(old)
	case len(box.subscriptions) == maxSubscriptions:
		return fault.Limit("subscriptions of a mailbox", maxSubscriptions+1, maxSubscriptions)
	case m.waiting >= m.limits.Waiters:
		return fault.Limit("store waiters", m.waiting+1, m.limits.Waiters)
	}
	_, err := m.subscribe(box, op.Name, m.nextSerial(), source)
	return err
}

func (m *Machine) subscribe(box *mailbox, name string, serial uint64, encoded codec.Raw) (*subscription, error) {
	s := &subscription{box: box, name: strings.Clone(name), serial: serial, encoded: encoded}
	if err := codec.Unmarshal(encoded, &s.source); err != nil {
		return nil, err
	}
	box.subscriptions = append(box.subscriptions, s)
	m.waiting++
	if s.source.Items != nil || s.source.Subject != "" {
		s.seen, m.relays[serial] = map[uuid.UUID]uint32{}, s
		m.RelaysChanged.Notify()
		return s, nil
	}
	w := &waiter{op: wire.Op{Kind: wire.Subscribe, Templates: s.source.Templates, Level: wire.Written}, serial: serial, forward: s}
	m.enqueue(m.space(s.source.Space), w)
	s.listener, s.progress.Started = w, true
	return s, nil
}

func (m *Machine) dropSubscription(s *subscription) {
	s.box.subscriptions = without(s.box.subscriptions, s)
	m.waiting--
	if s.listener == nil {
		delete(m.relays, s.serial)
		m.RelaysChanged.Notify()
		return
	}
	m.dequeue(s.listener)
}

func (m *Machine) unsubscribe(op *wire.Op) error {
	box := m.mailbox(op.Space)
	s := box.subscription(op.Name)
	if s != nil {
		m.dropSubscription(s)
	} else if op.Kind == wire.Unsubscribe || op.Name == "" {
		return fault.Errorf(wire.ErrNoSubscription, "mailbox %q has no subscription %.64q", box.name(), op.Name)
	}
	if d := (disowning{Space: box.space.name, Origin: strings.Clone(op.Name), Through: m.serial}); op.Kind == wire.Disown && !m.disown(&d) {
		m.disownings = append(m.disownings, d)
		m.unsettle(d.Space, 1)
	}
	return nil
}

func (m *Machine) deliver(s *subscription, message tuple.Tuple) {
	st := m.addTuple(s.box.space, message)
	st.tie().origin = s.name
	m.changed(st, wire.Written)
}

// GapMessage returns the message that marks events as missed.
func GapMessage(reason error) tuple.Tuple {
	return tuple.Must(wire.GapType, tuple.Fields{"reason": strings.ToValidUTF8(reason.Error(), "?")})
}

// forward copies a write to a mailbox. A full mailbox must not fail the writer, so
// it gets one message past its limit to mark the gap.
func (m *Machine) forward(s *subscription, t tuple.Tuple) {
	err := m.checkRoom(s.box.space, []tuple.Tuple{t}, 0)
	if err == nil {
		m.deliver(s, t)
	} else if !s.dropping {
		m.deliver(s, GapMessage(err))
	}
	s.dropping = err != nil
}

// relay fails if there is no room, and the leader then tries again later.
func (m *Machine) relay(step *RelayStep) error {
	s := m.relays[step.Serial]
	if s == nil {
		return wire.ErrNoSubscription
	}
	if err := m.checkRoom(s.box.space, step.Messages, 0); err != nil {
		return err
	}
	for _, t := range step.Messages {
		m.deliver(s, t.Clone())
	}
	s.see(step.Seen)
	s.progress = step.Progress
	return nil
}

func (s *subscription) see(seenItems []SeenItem) {
	for _, seen := range seenItems {
		if delete(s.seen, seen.ID); seen.Sum != 0 && s.seen != nil {
			s.seen[seen.ID] = seen.Sum
		}
	}
}

func (s *subscription) seenItems() (all []SeenItem) {
	for id, sum := range s.seen {
		all = append(all, SeenItem{id, sum})
	}
	slices.SortFunc(all, func(a, b SeenItem) int { return slices.Compare(a.ID[:], b.ID[:]) })
	return all
}

// listMailboxes describes the mailbox in one space, or all of them, in no order, for "".
func (m *Machine) listMailboxes(only string) (infos []wire.MailboxInfo) {
	spaces := []*space{m.spaces[only]}
	if only == "" {
		spaces = slices.Collect(maps.Values(m.spaces))
	}
	for _, sp := range spaces {
		if sp == nil || sp.box == nil {
			continue
		}
		_, lease, _ := m.held.Get(sp.box.lease, m.now)
		info := wire.MailboxInfo{
			Name: sp.box.name(), Messages: sp.holds[free], Claimed: sp.holds[claimed], Readers: sp.taking,
			Capacity: sp.box.capacity, Remaining: lease.Remaining,
		}
		for _, s := range sp.box.subscriptions {
			info.Subscriptions = append(info.Subscriptions, wire.SubscriptionInfo{
				Name: s.name, Source: s.source, Started: s.progress.Started, Problem: s.progress.Problem,
			})
		}
		infos = append(infos, info)
	}
	return infos
}
