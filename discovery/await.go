package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/wire"
)

const (
	// gatherWindow is how much later than the first a registrar may be heard and still be waited for.
	gatherWindow = 10 * time.Millisecond
	// stragglerWait bounds the wait for those, and for locators, once one registrar is connected.
	stragglerWait = 250 * time.Millisecond
	// maxReported bounds the announcements that an error lists.
	maxReported = 8
)

// startUp holds the times that the first connection fixes.
type startUp struct{ windowEnd, deadline time.Time }

func (f *Finder) noteFirst(c *candidate) {
	if !f.start.deadline.IsZero() {
		return
	}
	f.start = startUp{windowEnd: c.known, deadline: time.Now().Add(stragglerWait)}
	if f.listener != nil {
		f.start.windowEnd = c.known.Add(gatherWindow)
	}
}

// Await returns the registrars in reach, as soon as there is one. Just after
// the start it also waits, for 250 ms at most, until every locator and every
// registrar heard within 10 ms of the first has been tried. It spares the 10 ms
// if a server that has long been up knows of no more. If ctx ends first,
// the error is ErrNoRegistrar, and its text says what was tried. It also
// matches remote.ErrDenied if a wanted registrar and this host refused each other.
func (f *Finder) Await(ctx context.Context) ([]Registrar, error) {
	for {
		if regs, _ := f.Current(); len(regs) > 0 && f.settled.Load() {
			return regs, nil
		}
		f.mu.Lock()
		regs, changed := f.Current()
		progress, wait := f.progress.Next(), f.settle(time.Now())
		f.mu.Unlock()
		var timeout <-chan time.Time
		switch over := ctx.Err() != nil; {
		case len(regs) > 0 && (wait == 0 || over):
			return regs, nil
		case f.life.Err() != nil:
			return nil, fault.Errorf(ErrNoRegistrar, "no registrar: discovery has stopped: %w", net.ErrClosed)
		case errors.Is(ctx.Err(), context.Canceled):
			return nil, errors.Join(f.notFound(), ctx.Err())
		case over:
			return nil, f.notFound()
		case wait > 0:
			timeout = time.After(wait)
		}
		select {
		case <-changed:
		case <-progress:
		case <-timeout:
		case <-ctx.Done():
		case <-f.life.Done():
		}
	}
}

// settle returns how much longer, at most, other registrars are worth waiting for.
func (f *Finder) settle(now time.Time) time.Duration {
	if f.settled.Load() || f.start.deadline.IsZero() {
		return 0
	}
	if now.Before(f.start.windowEnd) && !f.hasAll() {
		return f.start.windowEnd.Sub(now)
	}
	for c := range f.candidates {
		early := c.locator != "" || (!c.known.After(f.start.windowEnd) && f.accepts(c, c.groups))
		if early && !c.tried && now.Before(f.start.deadline) {
			return f.start.deadline.Sub(now)
		}
	}
	f.settled.Store(true)
	return 0
}

// hasAll reports whether as many announced registrars are connected as one of them counts, and
// that one would know of any other: it is in every wanted group, and on every network.
func (f *Finder) hasAll() bool {
	ifaces, _ := f.links.Current()
	heard := map[*session]bool{} // It may not know of one that only a locator names.
	for _, c := range f.announced {
		if c.session != nil {
			heard[c.session] = true
		}
	}
	for _, c := range f.announced {
		s := c.session
		if s == nil || s.Census == 0 || len(heard) < s.Census {
			continue
		}
		outside := func(group string) bool { return !slices.Contains(s.Groups, group) }
		if !slices.ContainsFunc(orDefaultGroup(f.groups), outside) && isOnEach(ifaces, c.instance.Addrs) {
			return true
		}
	}
	return false
}

// isOnEach reports whether each interface but loopback has one of addrs on its link.
func isOnEach(ifaces []network.Interface, addrs []netip.Addr) bool {
	for _, iface := range ifaces {
		onLink := func(addr netip.Addr) bool {
			return addr.Zone() == iface.Name || slices.ContainsFunc(iface.Addrs, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
		}
		if iface.Flags&net.FlagLoopback == 0 && !slices.ContainsFunc(addrs, onLink) {
			return false
		}
	}
	return true
}

// notFound says what was tried and what to do.
func (f *Finder) notFound() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	headline := "no registrar in reach"
	if len(f.groups) > 0 || f.listener != nil {
		headline += " for " + wire.QuoteGroups(orDefaultGroup(f.groups))
	}
	lines := []string{headline}
	if f.listener != nil {
		lines = append(lines, f.multicastReport()...)
	}
	var heard []string
	kind, otherGroup, unreachable := ErrNoRegistrar, false, false
	for c := range f.candidates {
		outcome := "no answer yet"
		switch {
		case (c.locator == "" || c.groups != nil) && !f.accepts(c, c.groups):
			outcome, otherGroup = "is in "+wire.QuoteGroups(c.groups), true
		case c.err != nil:
			outcome, unreachable = printable(c.err.Error()), true
			if errors.Is(c.err, fault.ErrDenied) {
				kind = errors.Join(ErrNoRegistrar, fault.ErrDenied)
			}
		default:
			unreachable = true
		}
		if c.locator != "" {
			lines = append(lines, fmt.Sprintf("locator %s: %s", c.locator, outcome))
		} else {
			heard = append(heard, fmt.Sprintf("heard %q: %s", c.instance.Name, outcome))
		}
	}
	slices.Sort(heard)
	if len(heard) > maxReported {
		heard = append(heard[:maxReported], fmt.Sprintf("and %d more", len(heard)-maxReported))
	}
	lines = append(lines, heard...)
	if otherGroup {
		lines = append(lines, "to use a registrar of another group, name that group (--group); to start one for this group, run `djinn serve`")
	}
	if unreachable {
		lines = append(lines, "check that the registrar is running, that no firewall blocks its TCP port, and that both sides have the same key")
	}
	if !otherGroup && !unreachable {
		lines = append(lines, "start one with `djinn serve`; if one is running, multicast (UDP 5353) does not reach it, so give its address (--locator HOST)")
	}
	return fault.Errorf(kind, "%s", strings.Join(lines, "\n  "))
}

func (f *Finder) multicastReport() []string {
	var asked, lines []string
	for _, link := range f.listener.endpoint.Links() {
		if link.Err != nil {
			lines = append(lines, fmt.Sprintf("multicast fails on %s: %v", link, link.Err))
		} else {
			asked = append(asked, link.String())
		}
	}
	switch {
	case asked != nil:
		return append([]string{"asked by multicast on " + strings.Join(asked, ", ")}, lines...)
	case lines != nil:
		return lines
	case len(f.interfaces) > 0:
		return []string{fmt.Sprintf("no interface that is up and has an address matches %q (--iface)", f.interfaces)}
	}
	return []string{"no interface is up and able to multicast"}
}

// printable keeps text that a peer may have written on one harmless line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
