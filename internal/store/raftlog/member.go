package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

const (
	// Followers notice a silent leader within three heartbeat timeouts.
	heartbeatTimeout = 300 * time.Millisecond
	electionTimeout  = 400 * time.Millisecond
)

// Config says where a [Member] keeps its data and finds the others.
type Config struct {
	// Dir is a directory that Create or CreateJoiner made.
	Dir string
	// Addrs returns where another member's server may be, as "host:port".
	Addrs func(member uuid.UUID) []string
	// Host, if set, returns the name of another member's machine, for messages.
	Host   func(member uuid.UUID) string
	Logger *slog.Logger
}

// A Member is a [Log] that Raft keeps on disk, alone or with other members.
type Member[R any] struct {
	*Log[R]
	id     uuid.UUID
	hostOf func(uuid.UUID) string
	logger *slog.Logger

	raft      *raft.Raft
	started   chan struct{} // closed once raft is set
	disk      *disk
	fsm       *fsm[R]
	transport *transport
	reads     readQueue
	// term is the latest in which this member took the lead.
	term atomic.Uint64

	// changing has room for the one change of membership in progress.
	changing chan struct{}
	closing  sync.Once
}

// Open starts the member whose data is in config.Dir, after checking all of it.
// If it is the store's only member, it leads by the time that Open returns.
// Connections to other members see ctx's values.
func Open[R any](ctx context.Context, machine Machine[R], config Config) (*Member[R], error) {
	f := newFSM(&state[R]{machine: machine})
	manifest, err := inspect(config.Dir, f, func(*raft.Log) {})
	if err != nil {
		return nil, err
	}
	m := &Member[R]{
		id: manifest.Member, hostOf: config.Host, logger: config.Logger, fsm: f,
		started: make(chan struct{}), changing: make(chan struct{}, 1),
	}
	if err = m.start(ctx, config); err == nil && m.alone() {
		if err = m.leadAtOnce(ctx); err != nil {
			m.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the store's directory %s: %w", config.Dir, err)
	}
	return m, nil
}

func (m *Member[R]) start(ctx context.Context, config Config) (err error) {
	if m.disk, err = openDisk(config.Dir); err != nil {
		return err
	}
	snapshots, err := openSnapshots(config.Dir)
	if err != nil {
		return errors.Join(err, m.disk.Close())
	}
	snapshots.dropDrafts("")
	m.Log, ctx = newLog(ctx, m.fsm.state)
	m.commit, m.alone, m.lacking = m.proposeToRaft, m.isOnlyVoter, m.membersLacking
	m.stored, m.readIndex = m.disk.stored, m.awaitReadIndex
	m.reads.waiting, m.reads.progress = wake.NewSignal(), m.fsm.advanced
	m.fsm.restored = m.disk.raiseFormat
	m.disk.closing = ctx.Done()

	settings := raftSettings(ctx, m.id, m.logger)
	m.transport = newTransport(&streams{ctx: ctx, self: m.id, addrs: config.Addrs, accepted: make(chan net.Conn)}, settings.Logger)
	m.transport.wanted, m.transport.requestSnapshot = m.leadsPeer, m.fsm.due.Notify
	m.transport.lastIndex, m.transport.answered = m.lastIndex, m.reads.progress
	m.transport.standing, m.transport.storeVersion = m.standsFor, m.Version
	if m.raft, err = raft.NewRaft(settings, m.fsm, newCachedDisk(m.disk), m.disk, snapshots, m.transport); err != nil {
		return errors.Join(err, m.transport.Close(), m.Log.Close(), m.disk.Close())
	}
	close(m.started)
	m.workers.Go(func() { m.followLeadership(ctx) })
	m.workers.Go(func() { m.serveReads(ctx) })
	m.workers.Go(func() { m.takeSnapshots(ctx) })
	m.workers.Go(func() { m.keepVersion(ctx) })
	m.workers.Go(func() { m.migrateLog(ctx) })
	m.workers.Go(func() { m.stopIfHalted(ctx) })
	return nil
}

func raftSettings(ctx context.Context, id uuid.UUID, logger *slog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = serverID(id)
	c.HeartbeatTimeout, c.LeaderLeaseTimeout, c.ElectionTimeout = heartbeatTimeout, heartbeatTimeout, electionTimeout
	c.MaxAppendEntries = maxRequestEntries
	c.SnapshotThreshold = math.MaxUint64 // footprint counts bytes instead
	c.NoSnapshotRestoreOnStart = true    // inspect has done it
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	c.Logger = hclog.NewNullLogger()
	if logger.Enabled(ctx, slog.LevelDebug) {
		output := slog.NewLogLogger(logger.Handler(), slog.LevelDebug).Writer()
		c.Logger = hclog.New(&hclog.LoggerOptions{Name: "raft", Output: output, DisableTime: true})
	}
	return c
}

// leadAtOnce spares a lone member the wait for a leader that cannot exist:
// Raft checks for one whenever its heartbeat timeout is lowered.
func (m *Member[R]) leadAtOnce(ctx context.Context) error {
	settings := m.raft.ReloadableConfig()
	for _, timeout := range []time.Duration{heartbeatTimeout + 1, heartbeatTimeout} {
		settings.HeartbeatTimeout = timeout
		if err := m.raft.ReloadConfig(settings); err != nil {
			return err
		}
	}
	for round := range backoff.Attempts(ctx, diskRetry, diskRetry) {
		leading, changed := m.Leading()
		if err := cmp.Or(m.Halted(), m.disk.err()); leading || err != nil {
			return err
		}
		round.Wake = changed
	}
	return ctx.Err()
}

// followLeadership starts and stops leading as Raft's elections go.
func (m *Member[R]) followLeadership(ctx context.Context) {
	var stepDown func()
	for {
		var elected bool
		select {
		case elected = <-m.raft.LeaderCh():
		case <-ctx.Done():
			return
		}
		if stepDown != nil {
			if m.alone() {
				// Raft steps down when the disk fails. With nobody to take over, this
				// member leads on, so that reads work and writes are told the cause.
				m.term.Store(m.raft.CurrentTerm())
				continue
			}
			stepDown()
			stepDown = nil
		}
		if elected {
			stepDown = m.startLeading(ctx)
		}
	}
}

// startLeading returns the function that steps down, or nil if the lead was lost already.
func (m *Member[R]) startLeading(ctx context.Context) (end func()) {
	m.term.Store(m.raft.CurrentTerm())
	// Time zero leaves the clock where the last leader's entries put it.
	if _, err := m.commitToRaft(&logEntry{resume: true}); err != nil {
		return nil
	}
	if len(m.servers()) == 1 {
		m.raiseVersion() // so that it never serves by older rules
	}
	clock := newLeaderClock(m.state.current().Now)
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	m.setClock(clock)
	m.workers.Go(func() {
		defer close(ended)
		m.lead(ctx, clock)
	})
	return func() {
		cancel()
		<-ended
	}
}

func (m *Member[R]) commitToRaft(e *logEntry) ([]R, error) { return m.proposeToRaft(e)() }

func (m *Member[R]) proposeToRaft(e *logEntry) outcome[R] {
	if m.raft.State() != raft.Leader {
		// Raft takes no calls at all while it waits for the disk.
		return func() ([]R, error) { return nil, m.refusal(raft.ErrNotLeader) }
	}
	future := m.raft.Apply(e.encode(m.term.Load()), 0)
	return func() ([]R, error) { return m.resultsOf(future) }
}

func (m *Member[R]) resultsOf(future raft.ApplyFuture) ([]R, error) {
	if err := m.await(future); err != nil {
		return nil, err
	}
	if results, ok := future.Response().([]R); ok {
		return results, nil
	}
	if err := m.Halted(); err != nil {
		return nil, fault.Errorf(remote.ErrOutcomeUnknown, "%w", err)
	}
	return nil, m.refusal(raft.ErrNotLeader)
}

// refusal turns Raft's error into one that says whether the entry may yet run.
func (m *Member[R]) refusal(err error) error {
	unwritten := errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) ||
		fault.IsDiskFull(err)
	failure := m.disk.lastFailure.Load()
	switch {
	case unwritten && failure != nil && m.alone():
		return *failure
	case unwritten:
		return ErrNotLeader
	case errors.Is(err, ErrStorage):
		return fault.Errorf(remote.ErrOutcomeUnknown, "%w", err)
	}
	return fault.Errorf(remote.ErrOutcomeUnknown, "the store lost its leader or its majority: %v", err)
}

// Serve takes a connection that another member dialled, and returns when it ends.
func (m *Member[R]) Serve(ctx context.Context, conn net.Conn) {
	if m.disk.waiting.Load() == 0 { // or each of the leader's attempts would wait too
		m.transport.streams.serve(ctx, conn)
	}
}

// Close hands the lead to another member if there is one, and stops.
func (m *Member[R]) Close() (err error) {
	m.closing.Do(func() {
		if m.raft.State() == raft.Leader && !m.alone() && m.Halted() == nil {
			_ = m.handOver() // if it fails, the others hold an election
		}
		// Raft may never answer what is in flight when it shuts down. Cut off from
		// the others, it steps down and answers everything.
		_ = m.transport.Close()
		_ = m.Log.Close()
		m.changing <- struct{}{}
		err = errors.Join(m.raft.Shutdown().Error(), m.disk.Close())
	})
	return err
}
