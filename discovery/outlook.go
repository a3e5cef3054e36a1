package discovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
)

const (
	// tryingPatience is how long a first attempt to reach a registrar, or a ping, holds off peer lookup.
	tryingPatience = 500 * time.Millisecond
	// doubtPause spaces the pings that peers' announcements prompt.
	doubtPause = 10 * time.Second
)

func init() {
	wire.OutlookOf = func(finder any) wire.Outlook { return finder.(*Finder).outlook() }
}

// outlook says how the search stands.
func (f *Finder) outlook() wire.Outlook {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := wire.Outlook{Groups: orDefaultGroup(f.groups), LostAt: f.lostAt, Route: f.routeToPeer, Changed: f.progress.Next()}
	o.InReach = slices.ContainsFunc(f.sessions, func(s *session) bool { return !s.doubted })
	if f.listener != nil && f.life.Err() == nil {
		o.Endpoint = f.listener.endpoint
	}
	for c := range f.candidates {
		if c.locator == "" && !f.accepts(c, c.groups) {
			continue
		}
		if c.locator != "" && c.session == nil && !errors.Is(c.err, errUnwanted) {
			o.Unreached = append(o.Unreached, c.locator)
		}
		o.Denied = o.Denied || errors.Is(c.err, fault.ErrDenied)
		if until := c.known.Add(tryingPatience); !c.tried && until.After(o.TryingUntil) {
			o.TryingUntil = until
		}
	}
	return o
}

func (f *Finder) routeToPeer(in dnssd.Instance) []string {
	ifaces, _ := f.links.Current()
	return f.allowed((&candidate{instance: in}).route(ifaces), ifaces)
}

// overhear notices a peer of the wanted groups. That node finds no registrar, so ours may have
// lost power, which heartbeats take seconds to show. Doubt ends no connection: it only starts peer lookup.
func (f *Finder) overhear(in dnssd.Instance) {
	if in.Type != wire.PeerType {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.doubted || !time.Now().After(s.doubtAfter) || s.life.Err() != nil {
			continue
		}
		if _, groups, _ := readAnnouncement(in); shares(orDefaultGroup(f.groups), groups) {
			s.doubtAfter = time.Now().Add(doubtPause)
			f.tasks.Go(func() { f.doubt(s) })
		}
	}
}

func (f *Finder) doubt(s *session) {
	soon, cancel := context.WithTimeout(s.life, tryingPatience)
	defer cancel()
	if s.conn.Ping(soon) == nil {
		return
	}
	set := func(doubted bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		s.doubted = doubted
		f.progress.Notify()
	}
	set(true)
	if s.conn.Ping(s.life) == nil { // Otherwise the session is ending.
		set(false)
	}
}
