package discovery

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

// Config says which registrars to find, and where to look.
type Config struct {
	// Groups are the groups wanted. With none, multicast looks for DefaultGroup
	// and a locator's registrar is accepted whatever its groups.
	Groups []string
	// Locators are addresses of registrars, as ParseLocator reads them. They turn multicast off.
	Locators []string
	// Interfaces holds patterns, such as "eth*". None means every eligible
	// interface. With only "lo", nothing is sent to another machine.
	Interfaces []string
	// Multicast keeps multicast on beside locators.
	Multicast bool
	// Logger may be nil.
	Logger *slog.Logger
}

// A Registrar is a lookup service that is connected, and that has confirmed
// its ID and groups over that connection.
type Registrar struct {
	// ID outlasts restarts. Copies of one state directory share it, so tell
	// registrars apart by Conn.
	ID uuid.UUID
	// Host is the name that the registrar gives for its machine.
	Host   string
	Groups []string
	// Addr is the "host:port" that was reached.
	Addr string
	// Conn belongs to the Finder. After a reconnect it is a new one.
	Conn *remote.Conn
}

// A Finder keeps a connection to every wanted registrar in reach. Its methods
// are safe for concurrent use.
type Finder struct {
	// life carries the values of NewFinder's context, and ends at Close.
	life            context.Context
	stop            context.CancelFunc
	tasks           sync.WaitGroup
	log             *slog.Logger
	links           *network.Links
	interfaces      []string
	alwaysMulticast bool

	current atomic.Pointer[snapshot]
	// settled is set once the registrars that were there at the start have had their chance.
	settled atomic.Bool

	mu        sync.Mutex // guards what follows, and every candidate and session
	groups    []string
	locators  []*candidate
	announced map[claim]*candidate
	// sessions is in the order of connection.
	sessions []*session
	lostAt   time.Time // when the last of them ended
	listener *listener // nil while multicast is off
	// progress fires when an attempt to connect ends, and when the sessions or what is wanted may have changed.
	progress wake.Broadcast
	// clones holds the runs that have been reported for sharing an ID.
	clones map[runID]bool
	start  startUp
	warned bool // of a denial
}

// A snapshot is immutable.
type snapshot struct {
	registrars []Registrar
	changed    chan struct{}
	// byGroup is false when locators alone say what is wanted.
	byGroup bool
}

// NewFinder starts looking, and does not wait. The context does not bound the Finder's life.
func NewFinder(ctx context.Context, cfg Config) (*Finder, error) {
	groups, err := cleanGroups(cfg.Groups)
	if err != nil {
		return nil, err
	}
	links, err := network.Watch(ctx, cfg.Interfaces)
	if err != nil {
		return nil, err
	}
	f := &Finder{
		log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), links: links, interfaces: slices.Clone(cfg.Interfaces), alwaysMulticast: cfg.Multicast,
		groups: groups, announced: map[claim]*candidate{}, clones: map[runID]bool{},
	}
	f.life, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	f.current.Store(&snapshot{changed: make(chan struct{})})
	if err := f.SetLocators(cfg.Locators...); err != nil {
		f.Close()
		return nil, err
	}
	_, changed := links.Current()
	f.tasks.Go(func() { links.Follow(f.life, changed, nil, f.linksChanged) })
	f.tasks.Go(f.followClock)
	return f, nil
}

// Current returns the registrars in reach, oldest connection first, and a
// channel that closes at the next change. Callers must not modify the slice.
// It neither locks nor allocates.
func (f *Finder) Current() (regs []Registrar, changed <-chan struct{}) {
	now := f.current.Load()
	return now.registrars, now.changed
}

// SetGroups replaces the wanted groups, as in Config, and asks for them at once.
func (f *Finder) SetGroups(groups ...string) error {
	groups, err := cleanGroups(groups)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() != nil {
		return net.ErrClosed
	}
	f.groups = groups
	f.reconcile()
	f.searchAgain()
	return nil
}

// SetLocators replaces the locators. As in Config, having any turns multicast off.
func (f *Finder) SetLocators(locators ...string) error {
	locators, err := parseLocators(locators)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() != nil {
		return net.ErrClosed
	}
	if err := f.setMulticast(f.alwaysMulticast || len(locators) == 0); err != nil {
		return err
	}
	old := f.locators
	f.locators = nil
	for _, locator := range locators {
		if i := slices.IndexFunc(old, func(c *candidate) bool { return c.locator == locator }); i >= 0 {
			f.locators = append(f.locators, old[i])
			old = slices.Delete(old, i, i+1)
		} else {
			f.locators = append(f.locators, f.startCandidate(&candidate{locator: locator}))
		}
	}
	for _, c := range old {
		c.stop()
	}
	f.reconcile()
	return nil
}

// Discard drops the connections to a registrar that the caller found useless.
// It is no ban: the registrar is dialled again.
func (f *Finder) Discard(id uuid.UUID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range slices.Clone(f.sessions) {
		if s.ID == id {
			f.drop(s, errDiscarded)
		}
	}
}

// Recheck pings every connection, redials what is down, and asks the network
// again. It does not wait. The Finder does this itself when an interface
// changes or the host wakes from sleep.
func (f *Finder) Recheck() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		f.check(s)
	}
	f.searchAgain()
}

func (f *Finder) searchAgain() {
	for c := range f.candidates {
		c.hurry()
	}
	if f.listener != nil {
		f.listener.browser.Requery()
	}
}

// Close ends the search and closes every connection.
func (f *Finder) Close() error {
	f.mu.Lock()
	f.stop()
	f.reconcile()
	f.mu.Unlock()
	f.tasks.Wait()
	f.links.Close()
	return nil
}

func (f *Finder) candidates(yield func(*candidate) bool) {
	for _, c := range f.locators {
		if !yield(c) {
			return
		}
	}
	for _, c := range f.announced {
		if !yield(c) {
			return
		}
	}
}

// accepts reports whether a registrar in the offered groups is wanted, when found as c.
func (f *Finder) accepts(c *candidate, offered []string) bool {
	return (c.locator != "" && len(f.groups) == 0) || shares(orDefaultGroup(f.groups), offered)
}

// reconcile lets go of the sessions that nothing wants, and publishes the rest.
func (f *Finder) reconcile() {
	wanted := map[*session]bool{}
	for c := range f.candidates {
		if s := c.session; s != nil && f.life.Err() == nil && f.accepts(c, s.Groups) {
			wanted[s] = true
		}
	}
	var registrars []Registrar
	f.sessions = slices.DeleteFunc(f.sessions, func(s *session) bool {
		if !wanted[s] {
			s.end(errUnwanted)
		}
		if s.life.Err() != nil {
			return true
		}
		registrars = append(registrars, Registrar{ID: s.ID, Host: s.Host, Groups: s.Groups, Addr: s.addr, Conn: s.conn})
		return false
	})
	f.progress.Notify()
	old := f.current.Load()
	if len(registrars) == 0 && len(old.registrars) > 0 {
		f.lostAt = time.Now()
	}
	if !slices.EqualFunc(old.registrars, registrars, Registrar.equal) {
		byGroup := len(f.groups) > 0 || f.listener != nil
		f.current.Store(&snapshot{registrars: slices.Clip(registrars), changed: make(chan struct{}), byGroup: byGroup})
		close(old.changed)
	}
}

func (r Registrar) equal(other Registrar) bool {
	return r.Conn == other.Conn && slices.Equal(r.Groups, other.Groups)
}
