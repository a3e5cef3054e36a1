package machine

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/index"
	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// Restore replaces the state with a snapshot. After an error the state is as it was.
func (m *Machine) Restore(now time.Duration, snapshot io.Reader) error {
	r := restorer{
		Machine: NewMachine(), in: bufio.NewReaderSize(snapshot, 64<<10),
		stored: map[uint64]*storedTuple{}, worksBySerial: map[uint64]*work{}, holdings: map[uint64]holding{},
	}
	r.now, *r.advanced = now, now
	err := r.run()
	if err == nil {
		_, err = io.Copy(io.Discard, r.in)
	}
	if err != nil {
		return fmt.Errorf("reading the store's snapshot: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sessions {
		s.posted.Notify()
	}
	m.state = r.state
	m.leastCap.Store(r.LeastCap())
	m.TxnsChanged.Notify()
	m.RelaysChanged.Notify()
	m.SearchesChanged.Notify()
	return nil
}

// A restorer fills a new machine, and resolves serial numbers as it goes.
type restorer struct {
	*Machine
	in            *bufio.Reader
	stored        map[uint64]*storedTuple
	worksBySerial map[uint64]*work
	holdings      map[uint64]holding // waiters and transactions
}

func readRecord[T any](in *bufio.Reader) (record T, err error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return record, err
	}
	// The buffer grows with what arrives, so a damaged length cannot claim much memory.
	size := int64(binary.BigEndian.Uint32(length[:]))
	var body strings.Builder
	body.Grow(int(min(size, 2<<20)))
	for size > 0 {
		part, err := in.Peek(int(min(size, int64(in.Size()))))
		if err != nil {
			return record, err
		}
		body.Write(part)
		n, _ := in.Discard(len(part)) // It is buffered.
		size -= int64(n)
	}
	return codec.Decode[T](codec.Raw(body.String()))
}

func (r *restorer) run() error {
	saved, err := readRecord[savedState](r.in)
	if err != nil {
		return err
	}
	if saved.Version < wire.Version1 || saved.Version > wire.Newest {
		return fault.Invalidf("it has format %d, and this program reads up to format %d", saved.Version, wire.Newest)
	}
	r.version, r.origins, r.held.GraceEnds, r.reassignAt = saved.Version, saved.Origins, saved.GraceEnds, saved.ReassignAt
	if r.leastCap.Store(saved.LeastCap); !r.bounded() {
		r.leastCap.Store(version1Cap)
	}
	r.id, r.epoch, r.serial, r.fence, r.clockStart = saved.ID, saved.Epoch, saved.Serial, saved.Fence, saved.ClockStart
	if saved.Outages != nil {
		r.outages = *saved.Outages
	}
	for _, s := range saved.Spaces {
		if err := r.restoreSpace(s); err != nil {
			return err
		}
	}
	if err := r.restoreMailboxes(&saved); err != nil {
		return err
	}
	r.restoreTransactions(&saved)
	if err := r.eventTuples.restoreEvents(&saved); err != nil {
		return err
	}
	for _, s := range saved.Sessions {
		r.restoreSession(s)
	}
	for _, s := range saved.Waiters {
		w := &waiter{op: s.Op, session: r.sessions[s.Session], serial: s.Serial, events: s.Events, dropping: s.Dropping}
		if w.session == nil {
			return fault.Invalidf("waiter %d has no session", s.Serial)
		}
		if r.park(w); s.Search != nil && w.queue != nil {
			r.setSearch(w.queue, s.Search)
		}
		r.holdings[w.serial] = w
	}
	r.restoreChores(&saved)
	return r.restoreLeases(&saved)
}

func (r *restorer) restoreChores(saved *savedState) {
	r.disownings = saved.Disownings
	for _, d := range r.disownings {
		r.unsettle(d.Space, 1)
	}
	if len(saved.Orphans) > 0 {
		r.orphans = append(r.orphans, new(index.Index[leasing.ID]))
	}
	for _, id := range saved.Orphans {
		r.orphans[0].Add(id, nil)
	}
}

func (r *restorer) restoreSpace(saved savedSpace) error {
	sp := r.space(saved.Name)
	for _, s := range saved.Registers {
		r.putRegister(sp, s.Name, s.Register)
	}
	for range saved.Entries {
		s, err := readRecord[savedTuple](r.in)
		if err != nil {
			return err
		}
		if s.Hold >= holdKinds {
			return fault.Invalidf("tuple %d has an unknown state", s.Serial)
		}
		if s.Tuple.Size() < 4<<10 { // A larger one is nearly all of its record.
			s.Tuple = s.Tuple.Clone()
		}
		st := &storedTuple{tuple: s.Tuple, space: sp, serial: s.Serial, failures: s.Failures, hold: s.Hold}
		if s.Origin != "" {
			st.tie().origin = strings.Clone(s.Origin)
		}
		if s.Failure != nil {
			st.tie().failure = s.Failure
		}
		r.insert(st)
		r.stored[st.serial] = st
	}
	r.restoreDelays(sp, saved.Delays)
	return nil
}

func (r *restorer) restoreMailboxes(saved *savedState) error {
	for _, b := range saved.Mailboxes {
		box := &mailbox{space: r.space(b.Space), capacity: b.Capacity}
		box.space.box = box
		for _, s := range b.Subscriptions {
			sub, err := r.subscribe(box, s.Name, s.Serial, s.Source)
			if err != nil {
				return err
			}
			sub.dropping, sub.progress = s.Dropping, s.Progress
			sub.see(s.Seen)
		}
	}
	return nil
}

// tupleAt returns a stand-in for a tuple that had gone when the snapshot was taken.
func (r *restorer) tupleAt(serial uint64) *storedTuple {
	if st := r.stored[serial]; st != nil {
		return st
	}
	return &storedTuple{serial: serial, removed: true}
}

func (r *restorer) restoreTransactions(saved *savedState) {
	for _, s := range saved.Works {
		w := &work{ref: s.Ref, serial: s.Serial, term: s.Term, foreign: s.Foreign, frozen: s.Frozen, outcome: s.Outcome}
		for _, name := range s.Spaces {
			w.visit(name)
		}
		if r.worksBySerial[w.serial] = w; w.outcome == "" {
			r.works[w.ref.ID] = w
		} else {
			r.ending = append(r.ending, w)
			r.unsettleAll(w, 1)
		}
		for _, l := range s.Locks {
			st := r.tupleAt(l.Entry)
			t := st.tie()
			w.stored = append(w.stored, st)
			if l.Wrote {
				t.writer = w
			}
			if l.Took {
				t.taker = w
			}
			if l.Read && !slices.Contains(t.readers, w) {
				t.readers = append(t.readers, w)
			}
		}
	}
	for _, s := range saved.Transactions {
		t := &transaction{ref: s.Ref, serial: s.Serial, state: s.State, participants: s.Participants}
		r.txns[t.ref.ID], r.holdings[t.serial] = t, t
	}
	for _, s := range saved.Settled {
		r.settled.Restore(s.Key, s.Value, s.State, r.now)
	}
}

func (r *restorer) restoreSession(saved savedSession) {
	s := &session{id: saved.ID, outbox: saved.Outbox, heard: saved.Heard, waiters: map[uint64]*waiter{}}
	s.window, r.sessions[s.id] = window{saved.Answer, saved.Earlier, saved.First}, s
	for _, reply := range s.outbox {
		s.outboxSize += reply.Size()
	}
	for _, owed := range saved.Receipts {
		receipt := receipt{request: owed.Request, position: owed.Position, batch: owed.Batch, lease: owed.Lease, work: r.worksBySerial[owed.Work]}
		if owed.Work != 0 && receipt.work == nil {
			receipt.work = &work{serial: owed.Work, frozen: true} // It was over.
		}
		if receipt.work != nil {
			receipt.work.unconfirmed++
		}
		for _, serial := range owed.Entries {
			receipt.stored = append(receipt.stored, r.tupleAt(serial))
		}
		s.receipts = append(s.receipts, receipt)
	}
}

func (r *restorer) restoreLeases(saved *savedState) error {
	for _, s := range saved.Held {
		h := r.holding(s)
		if h == nil {
			return fault.Invalidf("a lease holds an unknown %.32q", s.Kind)
		}
		r.held.Restore(s.ID, h, s.State, r.now)
	}
	for _, s := range saved.Perishable {
		st := r.tupleAt(s.Serial)
		if !st.gone() {
			st.addLease(s.ID, lease.After(r.now, s.State.Remaining))
		}
		r.tupleLeases.Restore(s.ID, st, s.State, r.now)
	}
	return nil
}

func (r *restorer) holding(s savedLease) holding {
	switch s.Kind {
	case ofSession:
		if session := r.sessions[s.ID]; session != nil {
			return session
		}
	case ofWaiter, ofTransaction:
		if t, ok := r.holdings[s.Serial].(*transaction); ok {
			t.lease = s.ID
		}
		return r.holdings[s.Serial]
	case ofClaim:
		c := &claim{stored: r.tupleAt(s.Serial), attempts: s.Attempts, worker: s.Label, since: s.Claimed}
		if !c.stored.gone() {
			c.stored.space.addClaim(c)
		}
		return c
	case ofLock:
		return r.restoreHolder(s)
	case ofMailbox:
		if box := r.mailbox(s.Name); box != nil {
			box.lease = s.ID
			return box
		}
	}
	return nil
}
