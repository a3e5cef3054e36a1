package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/internal/store/service"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// publishTimeout is how long a change to the item waits for slow registrars.
const publishTimeout = 200 * time.Millisecond

// A localMember is the member of a store that this server runs.
type localMember struct {
	id       uuid.UUID
	hostname string
	machine  *machine.Machine
	log      *raftlog.Log[machine.Result]
	raft     *raftlog.Member[machine.Result] // nil in memory
	opened   time.Time
	upload   upload

	// These are set while it serves clients.
	service      *service.Service
	registration *lookup.Registration
	stop         context.CancelFunc
	watching     sync.WaitGroup

	// listened is closed once the member has looked for a later epoch, or need not.
	listened chan struct{}
	// interrupted says that it was closed before it had done so.
	interrupted atomic.Bool
	// retirement is set once it must never serve again.
	retirement  atomic.Pointer[memberitem.Retirement]
	olderRivals atomic.Pointer[[]memberitem.Listing]

	decided sync.Once     // whether a provisional store is kept or gives way
	settled chan struct{} // closed if it is kept
}

func (h *Host) newMember(id uuid.UUID, state *machine.Machine, log *raftlog.Log[machine.Result]) *localMember {
	m := &localMember{
		id: id, hostname: h.hostname, machine: state, log: log, opened: time.Now(),
		settled: make(chan struct{}), listened: make(chan struct{}),
	}
	close(m.listened)
	return m
}

func (h *Host) openOnDisk(ctx context.Context) (*localMember, error) {
	state := machine.NewMachine()
	member, err := raftlog.Open(ctx, state, raftlog.Config{
		Dir: h.config.Dir, Addrs: h.addrs, Logger: h.config.Logger,
		Host: func(id uuid.UUID) string { return h.location(id).Host },
	})
	if err != nil {
		return nil, err
	}
	h.book.load()
	m := h.newMember(member.ID(), state, member.Log)
	m.raft = member
	return m, nil
}

// startOnDisk runs the member that is on disk.
func (h *Host) startOnDisk(ctx context.Context) error {
	m, err := h.openOnDisk(ctx)
	if err != nil {
		return err
	}
	return h.startMember(ctx, m)
}

func (h *Host) startInMemory(ctx context.Context, seed *storeContents) error {
	state := seed.Machine().(*machine.Machine)
	return h.startMember(ctx, h.newMember(uuid.New(), state, raftlog.OpenMemory(seed)))
}

// create starts a provisional store.
func (h *Host) create(ctx context.Context) error {
	id := uuid.New()
	if h.config.Dir == "" {
		id = uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%q %q %q", h.hostname, h.config.Place, h.name))
	}
	seed := raftlog.Seed(machine.NewMachine(), raftlog.NewIdentity(h.name, id, network.From(ctx).WallClock()))
	if h.config.Dir == "" {
		return h.startInMemory(ctx, seed)
	}
	if err := raftlog.Create(h.config.Dir, seed); err != nil {
		return err
	}
	return h.startOnDisk(ctx)
}

// startMember offers m to clients, or closes it.
func (h *Host) startMember(ctx context.Context, m *localMember) (err error) {
	h.withdraw(&h.spare)
	m.log.GuardFirstWrite(func(ctx context.Context) error { return h.establish(ctx, m) })
	m.service = service.New(ctx, m.log, m.machine, h.config.Store)
	shown := m.describe()
	h.name = shown.Name
	h.current.Store(m)
	item := lookup.Item{ID: m.id, Types: []string{memberitem.Type}, Name: shown.Name, Attributes: []tuple.Tuple{shown.Attribute()}}
	if m.registration, err = h.config.Offer(ctx, item, h.clientMethods(m), h.methods(m)); err != nil {
		return errors.Join(err, h.stopMember())
	}
	h.config.Logger.Info("store started", "name", shown.Name, "id", shown.Store, "epoch", shown.Epoch, "member", m.id)
	h.lastStore = shown.Store
	ctx, m.stop = context.WithCancel(ctx)
	m.watching.Go(func() { h.publish(ctx, m, shown) })
	started := h.started
	m.watching.Go(func() { h.watchEpochs(ctx, m, started) })
	return nil
}

// stopMember stops the member, if there is one.
func (h *Host) stopMember() error {
	m := h.current.Load()
	if m == nil {
		return nil
	}
	err := m.close()
	h.current.Store(nil) // only now, since handing over the lead takes Raft's connections
	h.config.Remote.Remove(m.id.String())
	return err
}

func (m *localMember) close() error {
	m.upload.dropIfIdle(0)
	if m.stop != nil {
		m.stop()
		m.watching.Wait()
	}
	var err error
	if m.raft != nil {
		err = m.raft.Close()
	} else {
		err = m.log.Close()
	}
	if m.service != nil {
		m.service.Close()
	}
	if m.registration != nil {
		_ = m.registration.Close() // what is not cancelled expires
	}
	return err
}

// publish keeps the member's item true.
func (h *Host) publish(ctx context.Context, m *localMember, shown memberitem.Member) {
	settled := m.settled
	for {
		_, changed := m.log.Leading()
		if now := m.describe(); now != shown {
			if now.Leader != shown.Leader {
				h.config.Logger.Info("store leadership changed", "name", now.Name, "leading", now.Leader, "term", now.Term)
			}
			shown = now
			patience, cancel := context.WithTimeout(ctx, publishTimeout)
			// The registration keeps the change for any registrar that has yet to take it.
			_ = m.registration.Update(patience, func(item *lookup.Item) { item.Attributes = now.Replace(item.Attributes) })
			cancel()
		}
		select {
		case <-changed:
		case <-settled:
			settled = nil
		case <-ctx.Done():
			return
		}
	}
}

func (m *localMember) describe() memberitem.Member {
	identity := m.log.Identity()
	item := memberitem.Member{
		Name: identity.Name, Store: identity.ID, Epoch: identity.Epoch,
		ID: m.id, Host: m.hostname, Provisional: m.provisional(),
	}
	if item.Leader, _ = m.log.Leading(); item.Leader && m.raft != nil {
		item.Term = m.raft.Term()
	}
	return item
}

func (m *localMember) peers() []raftlog.Peer {
	if m.raft == nil {
		return []raftlog.Peer{{ID: m.id, Voter: true, Reachable: true, Version: m.log.Version()}}
	}
	return m.raft.Peers()
}

func (m *localMember) is(p raftlog.Peer) bool { return p.ID == m.id }

// votes reports whether the member's own copy of the log gives it a vote.
func (m *localMember) votes() bool {
	return slices.ContainsFunc(m.peers(), func(p raftlog.Peer) bool { return m.is(p) && p.Voter })
}

// alone reports whether the store has no other member.
func (m *localMember) alone() bool { return len(m.peers()) == 1 && m.votes() }
