package store

import (
	"cmp"
	"math"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/storewire"
	"github.com/djinn/djinn/leasing"
)

// Limits caps what a store holds. They are logged with each command, so members
// that are configured differently still agree. Zero means the default.
type Limits struct {
	// Bytes caps tuples and registers, with 128 bytes of overhead for each. The default is 1 GiB.
	Bytes int
	// Waiters caps blocked calls and subscriptions. The default is 100,000.
	Waiters int
	// Leases caps sessions, claims, locks and transactions. The default is 1,000,000.
	Leases int
}

func (l Limits) withDefaults() Limits {
	return Limits{Bytes: cmp.Or(l.Bytes, 1<<30), Waiters: cmp.Or(l.Waiters, 100_000), Leases: cmp.Or(l.Leases, 1_000_000)}
}

// noLimits is for the steps that no command asks for. The limits of an earlier
// command would not do, since a member that starts from a snapshot has none.
var noLimits = Limits{Bytes: math.MaxInt, Waiters: math.MaxInt, Leases: math.MaxInt}

// A command is one record of the log. It has Limits and one other field. B is
// the batch, which the leader logs without decoding.
type command[B any] struct {
	Limits Limits          `djinn:"limits,omitempty"`
	Batch  B               `djinn:"batch,omitempty"`
	Renew  []leasing.Lease `djinn:"renew,omitempty"`
	Cancel []leasing.ID    `djinn:"cancel,omitempty"`
	// Detach names a session whose client has lost its connection.
	Detach *leasing.ID `djinn:"detach,omitempty"`
	// The steps of two-phase commit: as a participant, then as the manager.
	Prepare *storewire.Notice `djinn:"prepare,omitempty"`
	Finish  *outcome          `djinn:"finish,omitempty"`
	Decide  *outcome          `djinn:"decide,omitempty"`
	Told    *outcome          `djinn:"told,omitempty"`
	// Relay is what the leader has heard for a mailbox.
	Relay *relayStep `djinn:"relay,omitempty"`
}

type batch = storewire.Batch[storewire.Op]

// A Result is what applying a command returns.
type Result struct {
	answer storewire.Answer
	terms  []time.Duration // of each renewal, or 0 for an unknown lease
	ended  []bool          // for each cancellation
	vote   storewire.State
	err    error
}

// Apply runs one command.
func (m *Machine) Apply(now time.Duration, encoded string) (result Result) {
	c, err := codec.Decode[command[*batch]](codec.Raw(encoded))
	if err != nil {
		return Result{err: err}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.finishStep()
	m.now, m.limits = now, c.Limits.withDefaults()
	switch {
	case c.Batch != nil:
		result.answer, result.err = m.applyBatch(c.Batch)
	case c.Renew != nil:
		for _, l := range c.Renew {
			result.terms = append(result.terms, m.renew(l))
		}
	case c.Cancel != nil:
		for _, id := range c.Cancel {
			result.ended = append(result.ended, m.endLease(id, cancelled))
		}
	case c.Detach != nil:
		m.detach(*c.Detach)
	case c.Prepare != nil:
		result.vote, result.err = m.prepare(*c.Prepare)
	case c.Finish != nil:
		m.finishForeign(*c.Finish)
	case c.Decide != nil:
		m.countVotes(*c.Decide)
	case c.Told != nil:
		m.told(*c.Told)
	case c.Relay != nil:
		result.err = m.relay(c.Relay)
	default:
		result.err = fault.Invalidf("empty command")
	}
	return result
}

// pending is the reply of an operation that has to wait.
var pending = storewire.Reply{Pending: true}

// attempt runs op if it can finish now, and otherwise returns pending and has no
// effect, so that a waiter can attempt it again.
func (m *Machine) attempt(s *session, op *storewire.Op) (storewire.Reply, error) {
	var none storewire.Reply
	switch op.Kind {
	case storewire.Write:
		return m.write(op)
	case storewire.Read, storewire.Take, storewire.Claim:
		return m.retrieve(s, op)
	case storewire.Release:
		return none, m.release(op.Lease, cancelled)
	case storewire.Fail:
		return none, m.release(op.Lease, expired)
	case storewire.Scan:
		return m.scan(op)
	case storewire.Subscribe:
		_, err := m.activeWork(op.Txn)
		return pending, err
	case storewire.Delete:
		m.deleteSpace(m.space(op.Space))
		return none, nil
	case storewire.Create:
		m.createMailbox(op)
		return none, nil
	case storewire.Attach:
		return none, m.attach(op)
	case storewire.Unsubscribe, storewire.Disown:
		return none, m.unsubscribe(op)
	case storewire.Lock:
		return m.acquire(s, op)
	case storewire.Observe:
		return m.observe(op), nil
	case storewire.Begin:
		return m.begin(op)
	case storewire.Enlist:
		return m.enlist(op)
	case storewire.Join:
		return none, m.join(*op.Ref, *op.Participant)
	case storewire.Commit:
		return m.commit(*op.Ref)
	case storewire.Abort:
		return none, m.abort(*op.Ref)
	case storewire.Await:
		return m.await(*op.Ref)
	case storewire.Resolve:
		return none, m.resolve(op.Txn, op.State)
	case storewire.Flush:
		return none, nil
	case storewire.Refuse:
		return none, fault.Errorf(fault.ErrDenied, "%s", op.Label)
	default:
		return none, fault.Invalidf("this store has no operation %d; it may be older than its client", op.Kind)
	}
}
