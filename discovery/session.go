package discovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// farewellTime keeps an unwanted registrar's connection open, so that leases there can be cancelled.
	farewellTime = time.Second
	pingTimeout  = time.Second
	// The clocks are compared every clockPoll. A gap of clockJump means sleep, or a clock that was set.
	clockPoll = 400 * time.Millisecond
	clockJump = time.Second
	// overslept is how late a poll must be to mean sleep, and not a busy machine.
	overslept = 2 * time.Second
)

// Why a Finder ends a session.
var (
	errUnwanted  = errors.New("no longer wanted")
	errDiscarded = errors.New("discarded")
	errSilent    = errors.New("it stopped answering")
	errMoved     = errors.New("this host's address is gone")
)

// A session is the one connection to one run of a registrar, however many candidates lead there.
type session struct {
	description
	conn *remote.Conn
	addr string
	// life ends, with the reason as its cause, when the session leaves Current.
	life     context.Context
	end      context.CancelCauseFunc
	checking bool
	// doubted is set while the registrar is slow to answer a ping that a peer's announcement prompted.
	doubted bool
	// doubtAfter is the earliest time for another such ping.
	doubtAfter time.Time
}

func (f *Finder) sessionOf(who runID) *session {
	for _, s := range f.sessions {
		if s.runID() == who {
			return s
		}
	}
	return nil
}

// adopt checks who answered for c. It returns a new session on conn, or the one that exists.
func (f *Finder) adopt(c *candidate, conn *remote.Conn, self description) (*session, error) {
	if err := c.life.Err(); err != nil {
		return nil, err
	}
	if c.locator == "" && self.runID() != c.who {
		if self.ID != c.who.id {
			c.lastUp = time.Time{}
			return nil, fmt.Errorf("%s is another registrar, %s", conn.RemoteAddr(), self.ID)
		}
		// It restarted at the same address, so c now stands for the new run.
		if other := f.announced[claim{who: self.runID()}]; other != nil {
			if other.session != nil {
				f.forget(c)
				return nil, errUnwanted
			}
			c.instance, c.listed = other.instance, other.listed
			f.forget(other)
		} else {
			c.listed = false
		}
		delete(f.announced, claim{c.who, c.rival})
		c.who, c.rival = self.runID(), ""
		f.announced[claim{who: c.who}] = c
	}
	if c.groups = self.Groups; !f.accepts(c, self.Groups) {
		return nil, errUnwanted
	}
	if s := f.sessionOf(self.runID()); s != nil {
		return s, nil
	}
	s := &session{description: self, conn: conn, addr: conn.RemoteAddr().String()}
	s.life, s.end = context.WithCancelCause(f.life)
	for _, twin := range f.sessions {
		if twin.ID == s.ID {
			f.tasks.Go(func() { f.compare(twin, s) })
		}
	}
	f.sessions = append(f.sessions, s)
	f.log.Debug("registrar found", "id", s.ID, "host", s.Host, "addr", s.addr)
	f.tasks.Go(func() { f.own(s) })
	f.tasks.Go(func() { f.followGroups(s, self.Version) })
	return s, nil
}

// own closes s's connection when the session ends, and ends the session when the connection does.
func (f *Finder) own(s *session) {
	select {
	case <-s.life.Done():
	case <-s.conn.Done():
		f.mu.Lock()
		f.drop(s, s.conn.Err())
		f.mu.Unlock()
	}
	cause := context.Cause(s.life)
	f.log.Debug("registrar dropped", "addr", s.addr, "reason", cause)
	if errors.Is(cause, errUnwanted) {
		wake.Within(f.life, farewellTime, s.conn.Done())
	}
	s.conn.Close()
}

func (f *Finder) drop(s *session, why error) {
	s.end(why)
	f.reconcile()
}

// followGroups hears of group changes over the connection, so that locators do too.
func (f *Finder) followGroups(s *session, seen uint64) {
	for s.life.Err() == nil {
		self, err := remote.Call[description](s.life, s.conn.Service(wire.Service), wire.Next, seen)
		if err != nil || self.Version == seen {
			wake.Within(s.life, heardBackOff, nil)
			continue
		}
		seen = self.Version
		f.mu.Lock()
		s.Groups = self.Groups
		f.reconcile()
		f.mu.Unlock()
	}
}

// check drops s unless it answers a ping soon.
func (f *Finder) check(s *session) {
	if s.checking || s.life.Err() != nil {
		return
	}
	s.checking = true
	f.tasks.Go(func() {
		f.ping(s)
		f.mu.Lock()
		defer f.mu.Unlock()
		s.checking = false
	})
}

func (f *Finder) ping(s *session) bool {
	ctx, cancel := context.WithTimeout(s.life, pingTimeout)
	defer cancel()
	if s.conn.Ping(ctx) == nil {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(s, errSilent)
	return false
}

// compare tells a restart, which leaves the older connection dead, from a copied state directory.
func (f *Finder) compare(older, newer *session) {
	if !f.ping(older) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clones[older.runID()] && f.clones[newer.runID()] {
		return
	}
	if len(f.clones) >= maxAnnounced {
		clear(f.clones)
	}
	f.clones[older.runID()], f.clones[newer.runID()] = true, true
	f.log.Warn("two running registrars have one ID, as when a state directory is copied; both are used, but give one a state directory of its own",
		"id", newer.ID, "host", older.Host, "addr", older.addr, "other_host", newer.Host, "other_addr", newer.addr)
}

func (f *Finder) linksChanged([]network.Interface) (retry <-chan time.Time) {
	// A connection may leave by an interface that was not chosen, such as a tunnel.
	if all, err := network.From(f.life).Interfaces(); err == nil {
		f.dropStranded(all)
	}
	f.Recheck()
	return nil
}

// dropStranded ends the sessions whose local address this host no longer has.
func (f *Finder) dropStranded(ifaces []network.Interface) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if network.Stranded(s.conn.LocalAddr(), ifaces) {
			s.end(errMoved)
		}
	}
	f.reconcile()
}

// followClock notices sleep. On Linux and macOS the monotonic clock stands still
// meanwhile. On Windows it runs on, as both clocks do for a process that is stopped.
func (f *Finder) followClock() {
	stack := network.From(f.life)
	wall, mono := stack.WallClock().Round(0), time.Now()
	wake.Every(f.life, clockPoll, func() {
		lastWall, lastMono := wall, mono
		wall, mono = stack.WallClock().Round(0), time.Now()
		if passed := mono.Sub(lastMono); passed >= clockPoll+overslept || (wall.Sub(lastWall)-passed).Abs() >= clockJump {
			f.Recheck()
		}
	})
}
