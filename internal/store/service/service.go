// Package service offers one member's state machine to clients, and does the
// leader's work outside the log: two-phase commit, the relays of mailboxes, and long searches.
package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	maxLeasesPerCall = 8192
	// shortestPause is the first pause of the leader's retries.
	shortestPause = 50 * time.Millisecond
)

// Config sets up a [Service].
type Config struct {
	// Lookup finds the other parties of transactions, and what mailboxes subscribe to.
	Lookup *lookup.Client
	Limits machine.Limits
	// FitMembers lowers Limits.Bytes, while this member leads, to the least among the members,
	// but not below [machine.Machine.LeastCap].
	FitMembers bool
	Logger     *slog.Logger
}

// A Service offers one member's machine to clients. While the member leads, it
// also coordinates transactions and keeps the subscriptions of mailboxes.
type Service struct {
	log       *raftlog.Log[machine.Result]
	machine   *machine.Machine
	limits    machine.Limits
	maxBytes  atomic.Int64 // in place of limits.Bytes
	fits      bool         // the cap is a default
	lookup    *lookup.Client
	logger    *slog.Logger
	wallClock func() time.Time
	stores    *client.Pool
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// New returns the service for a machine that log drives. It sees ctx's
// values; ctx's cancellation is ignored. Close it before the log.
func New(ctx context.Context, log *raftlog.Log[machine.Result], m *machine.Machine, config Config) *Service {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	config.Limits.Waiters, config.Limits.Leases = fitInt32(config.Limits.Waiters), fitInt32(config.Limits.Leases)
	s := &Service{
		log: log, machine: m, limits: config.Limits, fits: config.FitMembers, lookup: config.Lookup,
		logger: cmp.Or(config.Logger, slog.Default()), stores: client.NewPool(ctx, config.Lookup), stop: stop,
		wallClock: network.From(ctx).WallClock,
	}
	s.maxBytes.Store(s.limits.Bytes)
	if config.FitMembers {
		s.whileLeading(ctx, s.fitSmallestMember)
	}
	s.whileLeading(ctx, s.logDate)
	s.whileLeading(ctx, func(ctx context.Context) { runEach(ctx, m.TxnsChanged, m.PendingTxns, s.coordinate) })
	s.whileLeading(ctx, func(ctx context.Context) { runEach(ctx, m.RelaysChanged, m.Relays, s.keepRelay) })
	s.whileLeading(ctx, func(ctx context.Context) { runEach(ctx, m.SearchesChanged, m.Searches, s.search) })
	return s
}

// whileLeading starts job each time this member leads, with a context that ends when it stops.
func (s *Service) whileLeading(ctx context.Context, job func(context.Context)) {
	s.running.Go(func() {
		for ctx.Err() == nil {
			leading, changed := s.log.Leading()
			term, end := context.WithCancel(ctx)
			var working sync.WaitGroup
			if leading {
				working.Go(func() { job(term) })
			}
			_ = wake.On(ctx, changed) // The loop checks ctx.
			end()
			working.Wait()
		}
	})
}

// errUnwanted is the cause with which runEach stops a job whose key has gone.
var errUnwanted = errors.New("the store no longer needs this work")

// runEach keeps one job running for each key that is wanted, until ctx ends.
func runEach[K comparable](ctx context.Context, changed wake.Signal, wanted func() map[K]bool, job func(context.Context, K)) {
	var running sync.WaitGroup
	defer running.Wait()
	stops, ended := map[K]context.CancelCauseFunc{}, make(chan K)
	for {
		keys := wanted()
		for key, stop := range stops {
			if !keys[key] {
				stop(errUnwanted)
			}
		}
		for key := range keys {
			if stops[key] == nil {
				jobCtx, stop := context.WithCancelCause(ctx)
				stops[key] = stop
				running.Go(func() {
					defer stop(nil)
					job(jobCtx, key)
					_ = wake.Send(ctx, ended, key) // Once ctx ends, nobody counts.
				})
			}
		}
		select {
		case key := <-ended:
			for more := true; more; { // so that jobs that end together cost one look
				delete(stops, key)
				select {
				case key = <-ended:
				default:
					more = false
				}
			}
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Close stops the leader's work. Calls end with the server that they arrived at.
func (s *Service) Close() error {
	s.stop()
	s.running.Wait()
	return s.stores.Close()
}

// Methods returns the methods to offer under the member's ID.
func (s *Service) Methods() remote.Methods {
	return remote.Methods{
		wire.MethodSubmit:            remote.OrderedFunc(s.submit),
		wire.MethodListen:            remote.StreamFunc(s.listen),
		methodRoom:                   remote.Func(s.room),
		wire.MethodQuery:             remote.Func(s.query),
		wire.LeasePrefix + "/renew":  remote.Func(s.renew),
		wire.LeasePrefix + "/cancel": remote.Func(s.cancel),
		wire.MethodPrepare:           remote.Func(s.prepare),
		wire.MethodCommit:            remote.Func(s.finish(wire.Committed)),
		wire.MethodAbort:             remote.Func(s.finish(wire.Aborted)),
	}
}

// command is a command whose batch, if it has one, is still encoded.
type command = machine.Command[codec.Raw]

// encode returns c as the log takes it.
func (s *Service) encode(c command) (string, error) {
	if c.Limits = s.limits; s.log.Version() >= wire.Version2 {
		c.Date = s.wallClock().UnixMilli()
	}
	if c.Limits.Bytes = s.maxBytes.Load(); s.fits {
		c.Limits.Bytes = max(c.Limits.Bytes, s.machine.LeastCap())
	}
	encoded, err := codec.Marshal(&c)
	if err == nil {
		err = s.requireStep(encoded)
	}
	return string(encoded), err
}

func (s *Service) propose(ctx context.Context, c command) (machine.Result, error) {
	record, err := s.encode(c)
	if err != nil {
		return machine.Result{}, err
	}
	result, err := s.log.Propose(ctx, record)
	return result, cmp.Or(err, result.Err)
}

func (s *Service) query(ctx context.Context, q wire.Query) (wire.Reply, error) {
	err := allow(ctx, &q.Op)
	if err == nil && !q.Lagging {
		err = s.log.Barrier(ctx)
	} else if err == nil && s.log.Identity().Epoch == 0 {
		err = fault.Errorf(wire.ErrNotLeader, "this member has yet to catch up with its store")
	}
	if err == nil && s.log.Version() < wire.Newest {
		err = s.requireConditions(&q.Op)
	}
	if err != nil {
		return wire.Reply{}, err
	}
	reply, err := s.machine.Query(ctx, &q.Op)
	if err != nil {
		return wire.Failed(err), nil
	}
	if reply.Rest != nil {
		caller := secure.CallerFrom(ctx)
		hideLocks(caller, &reply)
		if len(reply.Rest.Mailboxes) > 0 {
			countDown(reply.Rest.Mailboxes, s.log.Unlogged())
		}
		reply.Rest.Spaces = slices.DeleteFunc(reply.Rest.Spaces, func(sp wire.SpaceInfo) bool {
			return !caller.May(secure.Read, sp.Name)
		})
		reply.Rest.Mailboxes = slices.DeleteFunc(reply.Rest.Mailboxes, func(box wire.MailboxInfo) bool {
			return !caller.May(secure.Read, wire.MailboxPrefix+box.Name)
		})
	}
	return reply, nil
}

// listen streams a session's outbox for as long as this member leads. It is also
// how the store learns at once that a blocked client has gone.
func (s *Service) listen(ctx context.Context, from wire.Listen, send func([]wire.Reply) error) error {
	if err := s.endIfForbidden(ctx, from.Session); err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil && s.machine.AwaitsHandover(from.Session) {
			detach, _ := codec.Marshal(command{Detach: &from.Session})   // An ID always encodes.
			s.log.Submit(string(detach), func(machine.Result, error) {}) // If it fails, the session's lease does the job.
		}
	}()
	for {
		leading, changed := s.log.Leading()
		if !leading {
			return wire.ErrNotLeader
		}
		replies, posted, err := s.machine.OutboxAfter(from.Session, from.Heard)
		if err != nil {
			return err
		}
		if len(replies) > 0 {
			from.Heard += uint64(len(replies))
			if err := send(replies); err != nil {
				return err
			}
			continue
		}
		select {
		case <-posted:
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Service) renew(ctx context.Context, leases []leasing.Lease) ([]time.Duration, error) {
	if len(leases) > maxLeasesPerCall {
		return nil, fault.Limit("leases per call", len(leases), maxLeasesPerCall)
	}
	result, err := s.propose(ctx, command{Renew: leases})
	return result.Terms, err
}

func (s *Service) cancel(ctx context.Context, ids []leasing.ID) ([]bool, error) {
	if len(ids) > maxLeasesPerCall {
		return nil, fault.Limit("leases per call", len(ids), maxLeasesPerCall)
	}
	result, err := s.propose(ctx, command{Cancel: ids})
	return result.Ended, err
}

func (s *Service) prepare(ctx context.Context, n wire.Notice) (wire.State, error) {
	result, err := s.propose(ctx, command{Prepare: &n})
	return result.Vote, err
}

func (s *Service) finish(state wire.State) func(context.Context, wire.Notice) (struct{}, error) {
	return func(ctx context.Context, n wire.Notice) (struct{}, error) {
		_, err := s.propose(ctx, command{Finish: &machine.Outcome{ID: n.Ref.ID, State: state}})
		return struct{}{}, err
	}
}
