package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// closeTimeout is how long closing tries to tell the store.
const closeTimeout = time.Second

// A Client talks to one store. It is safe for concurrent use, and operations
// that are started at about the same time travel and are logged together.
type Client struct {
	pool *Pool
	name string

	inUse           atomic.Pointer[uuid.UUID] // the store, once it is known to be established
	leader, nearest atomic.Pointer[contact]
	outage          atomic.Pointer[error] // why the store could not be reached, until it is
	standing        atomic.Pointer[standing]
	synced          atomic.Bool
	backoffChecked  atomic.Bool
	lastID          atomic.Uint64

	spare   sync.Pool    // of calls
	waking  atomic.Int64 // callers that have been answered, and have yet to run
	work    wake.Signal  // for the sender
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	queue    []*call          // not yet sent
	sent     map[uint64]*call // in flight, or waiting in the store
	returns  []uint64         // calls that were given up after they were sent
	session  *session         // nil while there is none
	inFlight []*pendingBatch  // oldest first
	flying   int              // the calls in those
	renewer  *leasing.Renewer
	holds    map[*Hold]struct{}
	warned   uuid.UUID // the last rival that holders were warned of
}

func newClient(p *Pool, name string, closed bool) *Client {
	return &Client{
		pool: p, name: name, closed: closed, work: wake.NewSignal(),
		sent: map[uint64]*call{}, holds: map[*Hold]struct{}{},
	}
}

// Name returns the name or ID that the store was asked for by.
func (c *Client) Name() string { return c.name }

// Timeout is how long one-shot work looks for a server.
func (c *Client) Timeout() time.Duration { return c.pool.lookup.Timeout() }

// Pool returns the pool that c belongs to.
func (c *Client) Pool() *Pool { return c.pool }

// Leases reaches every lease of the store by its ID.
func (c *Client) Leases() leasing.Client {
	return leasing.Client{Target: c, Prefix: wire.LeasePrefix}
}

// ID returns the store's ID.
func (c *Client) ID(ctx context.Context) (uuid.UUID, error) {
	if c.inUse.Load() == nil {
		if _, err := c.Do(ctx, wire.Op{Kind: wire.Flush}); err != nil {
			return uuid.Nil, err
		}
	}
	return c.storeInUse(), nil
}

// Query runs an operation that changes nothing, and sees everything acknowledged before it.
func (c *Client) Query(ctx context.Context, op wire.Op) (wire.Reply, error) {
	return query(ctx, c, wire.Query{Op: op})
}

// QueryNearest is Query at the nearest member, which may lag behind the leader.
func (c *Client) QueryNearest(ctx context.Context, op wire.Op) (wire.Reply, error) {
	return query(ctx, nearestMember{c}, wire.Query{Op: op, Lagging: true})
}

func query(ctx context.Context, target remote.Target, q wire.Query) (wire.Reply, error) {
	reply, err := remote.Call[wire.Reply](ctx, target, wire.MethodQuery, &q, remote.Idempotent)
	if err != nil {
		return reply, catalog.ExplainRefusal(err, "the store's server")
	}
	return reply, reply.Err()
}

// A call is one operation on its way. The client's mutex guards what changes.
type call struct {
	id      uint64
	op      encodedOp
	kind    wire.Kind
	patient bool      // it waits for the store for as long as its context lasts
	queued  time.Time // unless it is patient
	sentAt  time.Time
	pending bool     // the store has made it wait
	from    *contact // a member of the epoch that answered it

	backlog *backlog // of a subscription

	// These run under the client's mutex.
	onPending func(sentAt time.Time)
	// misfits names the tuples of a take to set aside, and aside is the call that does so.
	misfits func([]tuple.Tuple) Misfits
	aside   *call

	// done is closed at the end, or sent to if the call is reusable.
	done     chan struct{}
	reusable bool
	answered bool // it has ended with its batch, so only its caller has it, and counts as waking
	finished bool
	reply    wire.Reply
	err      error
}

// repeatable reports whether a call whose session has ended can be made afresh,
// because whatever it did was undone or is harmless to repeat.
func (k *call) repeatable() bool {
	switch k.kind {
	case wire.Write, wire.Schedule, wire.Delete, wire.Release, wire.Fail, wire.Resolve, wire.Commit, wire.SetAside, wire.Revoke:
		return false
	default:
		return true
	}
}

func (k *call) finish(reply wire.Reply, err error) {
	k.finished, k.reply, k.err = true, reply, err
	if !k.answered { // Otherwise the sender does, outside the mutex.
		k.wake()
	}
}

func (k *call) wake() {
	if k.reusable {
		k.done <- struct{}{}
	} else {
		close(k.done)
	}
}

// Do runs op exactly once, through lost replies, restarts and failovers. If op
// may wait, Do waits for the store as long as ctx lasts; otherwise it soon fails
// with [ErrNoStore]. After an error that matches [remote.ErrOutcomeUnknown] op may
// have run. A take that fails in any way has taken nothing.
func (c *Client) Do(ctx context.Context, op wire.Op) (wire.Reply, error) {
	return c.DoInPlace(ctx, &op)
}

// DoInPlace is Do without a copy of op, which is large. It sets op's ID.
func (c *Client) DoInPlace(ctx context.Context, op *wire.Op) (wire.Reply, error) {
	for {
		if reply, _, err := c.run(ctx, op, nil); !errors.Is(err, wire.ErrAgain) {
			return reply, err
		}
	}
}

// start queues op. Unless that fails, the caller must wait for k, once.
func (c *Client) start(ctx context.Context, k *call, op *wire.Op) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	op.ID = c.lastID.Add(1)
	if k.op, err = op.Append(k.op); err != nil {
		return err
	}
	if len(k.op) > wire.MaxBatchSize {
		return fault.Limit("size of one operation", len(k.op), wire.MaxBatchSize)
	}
	k.id, k.kind, k.patient = op.ID, op.Kind, op.Wait != wire.NoWait
	if !k.patient {
		k.queued = time.Now()
	}
	if !k.reusable {
		k.done = make(chan struct{})
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return remote.ErrClosed
	}
	if c.stop == nil {
		var sending context.Context
		sending, c.stop = context.WithCancel(c.pool.ctx)
		c.running.Go(func() { c.send(sending) })
	}
	if c.queue = append(c.queue, k); c.gathered() {
		c.work.Notify()
	}
	return nil
}

func (c *Client) wait(ctx context.Context, k *call) (wire.Reply, error) {
	if wake.On(ctx, k.done) != nil {
		c.mu.Lock()
		c.abandon(k, c.explain(k, ctx.Err()))
		c.mu.Unlock()
		if k.answered {
			<-k.done
		}
	}
	if k.answered && c.waking.Add(-1) == 0 {
		c.work.Notify()
	}
	return k.reply, k.err
}

// explain says what a call was waiting for when its context ended.
func (c *Client) explain(k *call, cause error) error {
	if outage := c.outage.Load(); outage != nil {
		return fault.Errorf(cause, "%w", *outage)
	}
	switch {
	case c.inUse.Load() == nil:
		over, cancel := context.WithTimeout(c.pool.ctx, 0)
		defer cancel()
		if _, err := c.pool.lookup.Finder().Await(over); errors.Is(err, remote.ErrDenied) {
			return fault.Errorf(cause, "%w", err)
		} else if err != nil {
			return fault.Errorf(cause, "%w", errNoStore("store %q was not reached in time, and needs a server: %v", c.name, err))
		}
		return fault.Errorf(cause, "%w", errNoStore("store %q was not reached in time", c.name))
	case !k.pending || !k.patient || !errors.Is(cause, context.DeadlineExceeded):
		return cause
	case k.kind == wire.Lock, k.kind == wire.Reserve:
		return fmt.Errorf("%w: %w", wire.ErrLocked, cause)
	case k.kind == wire.Read, k.kind == wire.Take, k.kind == wire.Claim:
		return fmt.Errorf("%w: %w", wire.ErrNoMatch, cause)
	default:
		return cause
	}
}

// abandon fails a call, and has the store undo it if it has been sent.
func (c *Client) abandon(k *call, err error) {
	if k.finished || k.kind == wire.SetAside { // Without that, the receipt would remove its tuples.
		return
	}
	if c.sent[k.id] != nil {
		delete(c.sent, k.id)
		c.returns = append(c.returns, k.id)
		c.work.Notify()
		if !k.repeatable() {
			err = errOutcomeUnknown(err)
		}
	}
	k.finish(wire.Reply{}, err)
}

// errOutcomeUnknown drops the claim of cause, if it makes one, that nothing ran.
func errOutcomeUnknown(cause error) error {
	err := fault.Errorf(remote.ErrOutcomeUnknown, "outcome unknown: %s", cause.Error())
	for _, kind := range []error{context.Canceled, context.DeadlineExceeded, remote.ErrClosed, ErrNoStore} {
		if errors.Is(cause, kind) {
			err = fault.Errorf(kind, "%w", err)
		}
	}
	return err
}

// abandonAll abandons the calls that chosen accepts.
func (c *Client) abandonAll(err error, chosen func(*call) bool) {
	for _, k := range c.queue {
		if chosen(k) {
			c.abandon(k, err)
		}
	}
	for _, k := range c.sent {
		if chosen(k) {
			c.abandon(k, err)
		}
	}
}

// Settle returns once the store has heard of every receipt and every call that was given up.
func (c *Client) Settle(ctx context.Context) error {
	c.mu.Lock()
	owing := len(c.returns)+len(c.inFlight) > 0 || c.session != nil && c.session.owesReceipt
	c.mu.Unlock()
	if !owing {
		return nil
	}
	_, err := c.Do(ctx, wire.Op{Kind: wire.Flush})
	return err
}

func (c *Client) close() {
	c.mu.Lock()
	c.closed = true
	c.abandonAll(remote.ErrClosed, func(*call) bool { return true })
	c.work.Notify()
	stop, renewer, open := c.stop, c.renewer, c.session != nil && c.session.next != 0
	var leases []leasing.ID
	for h := range c.holds {
		leases = append(leases, h.ID())
	}
	clear(c.holds)
	c.mu.Unlock()
	if stop == nil {
		return
	}

	ctx, cancel := context.WithTimeout(c.pool.ctx, closeTimeout)
	defer cancel()
	if context.AfterFunc(ctx, stop); !open {
		stop()
	}
	if renewer != nil {
		renewer.Close()
		_, _ = c.Leases().Cancel(ctx, leases...) // Any that this misses run out.
	}
	c.running.Wait()
}
