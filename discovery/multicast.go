package discovery

import (
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
)

const (
	// queryInterval caps the pause between questions, so that a healed partition is noticed.
	// Hosts count each other's questions as their own, so a LAN carries about one in that time.
	queryInterval = time.Minute
	// maxAnnounced bounds the registrars that announcements can make a Finder remember.
	maxAnnounced = 128
	// floodPause spaces the looks at announcements once there are that many. Each look
	// goes through them all, and the newest need time to connect before they are displaced.
	floodPause = time.Second
)

// A listener is the Finder's multicast side.
type listener struct {
	endpoint *dnssd.Endpoint
	browser  *dnssd.Browser
	stop     context.CancelFunc
}

func (f *Finder) setMulticast(on bool) error {
	if on == (f.listener != nil) {
		return nil
	}
	if !on {
		f.listener.stop()
		f.listener = nil
		for _, c := range f.announced {
			f.forget(c)
		}
		return nil
	}
	endpoint, err := dnssd.Open(f.life, dnssd.Config{Links: f.links, Overhear: f.overhear, Logger: f.log})
	if err != nil {
		return err
	}
	browser, err := endpoint.Browse(dnssd.Query{Type: wire.ServiceType, MaxInterval: queryInterval, Repeats: true})
	if err != nil {
		endpoint.Close()
		return err
	}
	ctx, stop := context.WithCancel(f.life)
	f.listener = &listener{endpoint: endpoint, browser: browser, stop: stop}
	f.tasks.Go(func() {
		defer endpoint.Close()
		for {
			events, err := browser.Next(ctx)
			if err != nil {
				return
			}
			f.mu.Lock()
			for _, event := range events {
				if ctx.Err() == nil {
					f.hear(event)
				}
			}
			flooded := len(f.announced) >= maxAnnounced
			f.mu.Unlock()
			if flooded {
				wake.Within(ctx, floodPause, nil)
			}
		}
	})
	return nil
}

// A claim says that an instance is a certain registrar. Anyone can copy an
// identity, so further instances that claim one are each tried on their own.
type claim struct {
	who   runID
	rival string // the instance's name; empty for the first to make the claim
}

func (f *Finder) claimOf(who runID, name string) claim {
	first := f.announced[claim{who: who}]
	if f.announced[claim{who, name}] != nil || first != nil && first.listed && first.instance.Name != name {
		return claim{who, name}
	}
	return claim{who: who}
}

// hear takes in an announcement. It is a hint only: it never ends a connection that works.
func (f *Finder) hear(event dnssd.Event) {
	who, groups, ok := readAnnouncement(event.Instance)
	if !ok {
		return
	}
	key := f.claimOf(who, event.Instance.Name)
	c := f.announced[key]
	if event.Kind == dnssd.Removed {
		if c != nil && c.instance.Name == event.Instance.Name {
			c.listed = false
			c.wake.Notify()
		}
		return
	}
	if c == nil {
		if !f.makeRoom() {
			return
		}
		c = f.startCandidate(&candidate{who: who, rival: key.rival})
		f.announced[key] = c
	}
	moved := c.listed && !slices.Equal(c.instance.HostPorts(), event.Instance.HostPorts())
	c.instance, c.groups, c.listed = event.Instance, groups, true
	if s := c.session; s != nil && !slices.Contains(c.instance.HostPorts(), s.addr) && event.Kind != dnssd.Repeated {
		f.check(s)
	}
	if moved {
		c.hurry()
	} else {
		c.wake.Notify()
	}
}

// makeRoom forgets, if need be, the oldest announcement that never led to a connection.
func (f *Finder) makeRoom() bool {
	if len(f.announced) < maxAnnounced {
		return true
	}
	var victim *candidate
	for _, c := range f.announced {
		if c.session == nil && (victim == nil || c.lessPromising(victim)) {
			victim = c
		}
	}
	if victim != nil {
		f.forget(victim)
	}
	return victim != nil
}

func (c *candidate) lessPromising(other *candidate) bool {
	if !c.lastUp.Equal(other.lastUp) {
		return c.lastUp.Before(other.lastUp)
	}
	return c.known.Before(other.known)
}

func (f *Finder) forget(c *candidate) {
	c.stop()
	delete(f.announced, claim{c.who, c.rival})
}
