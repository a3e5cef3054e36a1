package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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

// A seat is one running member.
type seat struct {
	id       uuid.UUID
	hostname string
	machine  *machine.Machine
	log      *raftlog.Log[machine.Result]
	member   *raftlog.Member[machine.Result] // nil in memory
	opened   time.Time
	upload   upload

	// These are set while the seat is occupied.
	service      *service.Service
	registration *lookup.Registration
	stop         context.CancelFunc
	publishing   sync.WaitGroup

	mu      sync.Mutex // guards fate
	fate    fate
	settled chan struct{} // closed once fate is kept
}

func (h *Host) newMachine() *machine.Machine { return machine.NewMachine() }

func (h *Host) newSeat(id uuid.UUID, machine *machine.Machine, log *raftlog.Log[machine.Result]) *seat {
	return &seat{id: id, hostname: h.hostname, machine: machine, log: log, opened: time.Now(), settled: make(chan struct{})}
}

func (h *Host) openOnDisk(ctx context.Context) (*seat, error) {
	machine := h.newMachine()
	member, err := raftlog.Open(ctx, machine, raftlog.Config{Dir: h.config.Dir, Addrs: h.addrs, Logger: h.config.Logger})
	if err != nil {
		return nil, err
	}
	h.book.load()
	s := h.newSeat(member.ID(), machine, member.Log)
	s.member = member
	return s, nil
}

// occupyDir runs the member that is on disk.
func (h *Host) occupyDir(ctx context.Context) error {
	s, err := h.openOnDisk(ctx)
	if err != nil {
		return err
	}
	return h.occupy(ctx, s)
}

func (h *Host) occupyMemory(ctx context.Context, seed []byte) error {
	machine := h.newMachine()
	log, err := raftlog.RestoreMemory(machine, seed)
	if err != nil {
		return err
	}
	return h.occupy(ctx, h.newSeat(uuid.New(), machine, log))
}

// create starts a provisional store.
func (h *Host) create(ctx context.Context) error {
	id := uuid.New()
	if h.config.Dir == "" {
		id = uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%q %q %q", h.hostname, h.config.Place, h.name))
	}
	seed, err := raftlog.Seed(h.newMachine(), raftlog.NewIdentity(h.name, id, network.From(ctx).WallClock()))
	if err != nil {
		return err
	}
	if h.config.Dir == "" {
		return h.occupyMemory(ctx, seed)
	}
	if err := raftlog.Create(h.config.Dir, seed); err != nil {
		return err
	}
	return h.occupyDir(ctx)
}

// occupy offers s to clients, or closes it.
func (h *Host) occupy(ctx context.Context, s *seat) (err error) {
	h.withdrawSpare()
	s.log.GuardFirstWrite(func(ctx context.Context) error { return h.establish(ctx, s) })
	s.service = service.New(ctx, s.log, s.machine, h.config.Store)
	shown := s.describe()
	h.name = shown.Name
	h.current.Store(s)
	item := lookup.Item{ID: s.id, Types: []string{memberitem.Type}, Name: shown.Name, Attributes: []tuple.Tuple{shown.Attribute()}}
	if s.registration, err = h.config.Offer(ctx, item, s.service.Methods(), h.methods(s)); err != nil {
		return errors.Join(err, h.vacate())
	}
	h.config.Logger.Info("store started", "name", shown.Name, "id", shown.Store, "epoch", shown.Epoch, "member", s.id)
	ctx, s.stop = context.WithCancel(ctx)
	s.publishing.Go(func() { h.publish(ctx, s, shown) })
	return nil
}

// vacate stops the member, if there is one.
func (h *Host) vacate() error {
	s := h.current.Load()
	if s == nil {
		return nil
	}
	err := s.close()
	h.current.Store(nil) // only now, since handing over the lead takes Raft's connections
	h.config.Remote.Remove(s.id.String())
	return err
}

func (s *seat) close() error {
	if s.stop != nil {
		s.stop()
		s.publishing.Wait()
	}
	var err error
	if s.member != nil {
		err = s.member.Close()
	} else {
		err = s.log.Close()
	}
	if s.service != nil {
		s.service.Close()
	}
	if s.registration != nil {
		_ = s.registration.Close() // what is not cancelled expires
	}
	return err
}

// publish keeps the member's item true.
func (h *Host) publish(ctx context.Context, s *seat, shown memberitem.Member) {
	settled := s.settled
	for {
		_, changed := s.log.Leading()
		if now := s.describe(); now != shown {
			if now.Leader != shown.Leader {
				h.config.Logger.Info("store leadership changed", "name", now.Name, "leading", now.Leader, "term", now.Term)
			}
			shown = now
			patience, cancel := context.WithTimeout(ctx, publishTimeout)
			// The registration keeps the change for any registrar that has yet to take it.
			_ = s.registration.Update(patience, func(item *lookup.Item) { item.Attributes = now.Replace(item.Attributes) })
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

func (s *seat) describe() memberitem.Member {
	identity := s.log.Identity()
	m := memberitem.Member{
		Name: identity.Name, Store: identity.ID, Epoch: identity.Epoch,
		ID: s.id, Host: s.hostname, Provisional: s.provisional(),
	}
	if m.Leader, _ = s.log.Leading(); m.Leader && s.member != nil {
		m.Term = s.member.Term()
	}
	return m
}

func (s *seat) peers() []raftlog.Peer {
	if s.member == nil {
		return []raftlog.Peer{{ID: s.id, Voter: true, Reachable: true}}
	}
	return s.member.Peers()
}

// self returns this member as its own copy of the log has it.
func (s *seat) self() (peer raftlog.Peer, listed bool) {
	peers := s.peers()
	if i := slices.IndexFunc(peers, func(p raftlog.Peer) bool { return p.ID == s.id }); i >= 0 {
		return peers[i], true
	}
	return peer, false
}

func (s *seat) votes() bool {
	self, _ := s.self()
	return self.Voter
}

// alone reports whether the store has no other member.
func (s *seat) alone() bool { return len(s.peers()) == 1 && s.votes() }
