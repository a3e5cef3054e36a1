package machine

import (
	"cmp"
	"math"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// Limits caps what a store holds. They are logged with each command, so members
// that are configured differently still agree. Sizes are int64 because a 32-bit member
// must read those of a 64-bit leader. Zero means the default.
type Limits struct {
	// Bytes caps tuples and registers, with 128 bytes of overhead for each, and the index. The default is 1 GiB.
	Bytes int64
	// Waiters caps blocked calls and subscriptions. The default is 100,000.
	Waiters int
	// Leases caps sessions, claims, locks and transactions. The default is 1,000,000.
	Leases int
	// Events caps the bytes of the events that wait in all outboxes, from version 2. The default is 256 MiB.
	Events int64 `djinn:"events,omitempty"`
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Bytes: cmp.Or(l.Bytes, 1<<30), Waiters: cmp.Or(l.Waiters, 100_000),
		Leases: cmp.Or(l.Leases, 1_000_000), Events: cmp.Or(l.Events, 256<<20),
	}
}

// bytes is Bytes, as far as this program can count.
func (l Limits) bytes() int { return int(min(l.Bytes, math.MaxInt)) }

// noLimits is for the steps that no command asks for. The limits of an earlier
// command would not do, since a member that starts from a snapshot has none.
var noLimits = Limits{Bytes: math.MaxInt, Waiters: math.MaxInt, Leases: math.MaxInt, Events: math.MaxInt64}

// A Command is one record of the log. It has Limits and one step. B is
// the batch, which the leader logs without decoding.
type Command[B any] struct {
	Limits Limits `djinn:"limits,omitempty"`
	// Date is the leader's, in milliseconds from 1970. It may go with any step.
	Date  int64 `djinn:"date,omitempty"`
	Batch B     `djinn:"batch,omitempty"`
	// Sifted may go with a batch.
	Sifted *Sifting        `djinn:"sifted,omitempty"`
	Renew  []leasing.Lease `djinn:"renew,omitempty"`
	Cancel []leasing.ID    `djinn:"cancel,omitempty"`
	// Detach names a session whose client has lost its connection.
	Detach *leasing.ID `djinn:"detach,omitempty"`
	// The steps of two-phase commit: as a participant, then as the manager.
	Prepare *wire.Notice `djinn:"prepare,omitempty"`
	Finish  *Outcome     `djinn:"finish,omitempty"`
	Decide  *Outcome     `djinn:"decide,omitempty"`
	Told    *Outcome     `djinn:"told,omitempty"`
	// Relay is what the leader has heard for a mailbox.
	Relay *RelayStep `djinn:"relay,omitempty"`
	// Found is what the leader has found for waiters.
	Found *Findings `djinn:"found,omitempty"`
}

type batch = wire.Batch[wire.Op]

// A Result is what applying a command returns.
type Result struct {
	Answer wire.Answer
	Terms  []time.Duration // of each renewal, or 0 for an unknown lease
	Ended  []bool          // for each cancellation
	Vote   wire.State
	Err    error
}

// Apply runs one command.
func (m *Machine) Apply(now time.Duration, encoded string) (result Result) {
	c, err := codec.Decode[Command[borrowedBatch]](codec.Raw(encoded))
	b := batchIn(c.Batch)
	defer giveBack(c.Batch)
	if err != nil {
		return Result{Err: err}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.canRead(b) {
		return Result{Err: wire.ErrUpgrade}
	}
	defer m.finishStep()
	m.now, m.limits = now, c.Limits.withDefaults()
	m.capacity = m.limits.bytes()
	m.noteDate(c.Date)
	switch {
	case b != nil && m.haltAtUnknown(b):
	case b != nil:
		m.sieve = newSieve(c.Sifted)
		result.Answer, result.Err = m.applyBatch(b)
		m.sieve.close()
	case c.Renew != nil:
		for _, l := range c.Renew {
			result.Terms = append(result.Terms, m.renew(l))
		}
	case c.Cancel != nil:
		for _, id := range c.Cancel {
			result.Ended = append(result.Ended, m.endLease(id, cancelled))
		}
	case c.Detach != nil:
		m.detach(*c.Detach)
	case c.Prepare != nil:
		result.Vote, result.Err = m.prepare(*c.Prepare)
	case c.Finish != nil:
		m.finishForeign(*c.Finish)
	case c.Decide != nil:
		m.countVotes(*c.Decide)
	case c.Told != nil:
		m.told(*c.Told)
	case c.Relay != nil:
		result.Err = m.relay(c.Relay)
	case c.Found != nil:
		result.Err = m.applyFindings(c.Found)
	default:
		result.Err = m.refuseEmpty(encoded)
	}
	return result
}

// pending is the reply of an operation that has to wait.
var pending = wire.Reply{Pending: true}

// attempt runs op if it can finish now, and otherwise returns pending and has no
// effect, so that a waiter can attempt it again.
func (m *Machine) attempt(s *session, op *wire.Op) (wire.Reply, error) {
	var none wire.Reply
	switch op.Kind {
	case wire.Write, wire.Schedule:
		return m.write(op)
	case wire.Read, wire.Take, wire.Claim:
		return m.retrieve(s, op)
	case wire.Release:
		return none, cmp.Or(m.revocation(op.Lease), m.release(op.Lease, cancelled))
	case wire.Fail:
		return m.fail(op)
	case wire.Scan:
		return m.list(op)
	case wire.Subscribe, wire.WatchRegisters:
		_, err := m.activeWork(op.Txn)
		return pending, err
	case wire.Delete:
		m.deleteSpace(m.space(op.Space))
		return none, nil
	case wire.Create:
		m.createMailbox(op)
		return none, nil
	case wire.Attach, wire.AttachSubject:
		return none, m.attach(op)
	case wire.Unsubscribe, wire.Disown:
		return none, m.unsubscribe(op)
	case wire.Lock:
		return m.acquire(s, op)
	case wire.Reserve:
		return m.reserve(s, op)
	case wire.Amend:
		return none, m.amend(op)
	case wire.Revoke:
		return m.revoke(op)
	case wire.AwaitRevocation:
		return m.awaitRevocation(op)
	case wire.Book:
		return m.book(op)
	case wire.Observe:
		return m.observe(op), nil
	case wire.Begin:
		return m.begin(op)
	case wire.Enlist:
		return m.enlist(op)
	case wire.Join:
		return none, m.join(*op.Ref, *op.Participant)
	case wire.Commit:
		return m.commit(*op.Ref)
	case wire.Abort:
		return none, m.abort(*op.Ref)
	case wire.Await:
		return m.await(*op.Ref)
	case wire.Resolve:
		return none, m.resolve(op.Txn, op.State)
	case wire.Flush, wire.SetAside: // The latter has run already.
		return none, nil
	case wire.Refuse:
		return none, fault.Errorf(fault.ErrDenied, "%s", op.Label)
	default:
		return none, wire.NoOperation(op.Kind)
	}
}
