package discovery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/remote"
)

const (
	attemptTimeout = 5 * time.Second
	// hurriedTimeout is what an attempt gets once there is reason to start afresh.
	hurriedTimeout = 500 * time.Millisecond

	firstBackOff   = 50 * time.Millisecond
	locatorBackOff = 2 * time.Second
	heardBackOff   = 5 * time.Second
	// steadyAfter is how long a connection must last for the back-off to start afresh.
	steadyAfter = time.Second
	// rememberFor is how long a lost registrar is dialled after its records have gone.
	rememberFor = 10 * time.Minute
)

// A candidate is one lead to a registrar: a locator or an announcement. Each
// has a goroutine, so that none waits for another.
type candidate struct {
	locator string
	// who and instance are what was announced, and listed is true while those records last.
	who      runID
	rival    string // as in claim
	instance dnssd.Instance
	listed   bool
	// groups is the latest word on the registrar's groups, by either protocol.
	groups []string

	life context.Context
	stop context.CancelFunc
	wake wake.Signal

	known, lastUp time.Time
	session       *session
	tried         bool
	err           error
	// giveUp ends the attempt in progress, which began at started.
	giveUp  *time.Timer
	started time.Time
}

func (f *Finder) startCandidate(c *candidate) *candidate {
	c.life, c.stop = context.WithCancel(f.life)
	c.wake, c.known = wake.NewSignal(), time.Now()
	f.tasks.Go(func() { f.keepConnected(c) })
	return c
}

// hurry cuts short the pause between attempts, and an attempt that may be stuck on a path that is gone.
func (c *candidate) hurry() {
	if c.giveUp != nil {
		c.giveUp.Reset(hurriedTimeout - time.Since(c.started))
	}
	c.wake.Notify()
}

// keepConnected keeps c connected until it is forgotten.
func (f *Finder) keepConnected(c *candidate) {
	most := heardBackOff
	if c.locator != "" {
		most = locatorBackOff
	}
	for backOff := firstBackOff; c.life.Err() == nil; backOff = min(2*backOff, most) {
		began := time.Now()
		if s := f.attempt(c); s != nil {
			connected := time.Now()
			f.awaitSessionEnd(c, s)
			if time.Since(connected) >= steadyAfter {
				backOff = firstBackOff / 2
				continue
			}
		}
		// Even a stream of announcements leaves a pause between attempts.
		wake.Within(c.life, firstBackOff/2-time.Since(began), nil)
		wake.Within(c.life, backOff/2+rand.N(backOff/2)-time.Since(began), c.wake)
	}
}

// awaitSessionEnd waits for the end of the session that c led to.
func (f *Finder) awaitSessionEnd(c *candidate, s *session) {
	_ = wake.On(c.life, s.life.Done()) // either ends the wait
	f.mu.Lock()
	defer f.mu.Unlock()
	c.session, c.lastUp, c.groups, c.err = nil, time.Now(), s.Groups, context.Cause(s.life)
}

// attempt returns the session that c leads to, or nil.
func (f *Finder) attempt(c *candidate) *session {
	ctx, cancel := context.WithCancelCause(c.life)
	defer cancel(nil)
	f.mu.Lock()
	s, addrs := f.plan(c)
	if addrs == nil {
		f.mu.Unlock()
		return s
	}
	c.started = time.Now()
	c.giveUp = time.AfterFunc(attemptTimeout, func() { cancel(context.DeadlineExceeded) })
	f.mu.Unlock()

	conn, self, err := introduce(ctx, addrs)
	if err != nil && ctx.Err() != nil && !errors.Is(err, fault.ErrDenied) {
		err = fmt.Errorf("no answer from %s", addrs)
	}

	f.mu.Lock()
	c.giveUp.Stop()
	c.giveUp = nil
	if err == nil {
		s, err = f.adopt(c, conn, self)
	}
	f.conclude(c, s, err)
	f.mu.Unlock()
	if conn != nil && (s == nil || s.conn != conn) {
		conn.Close()
	}
	return s
}

// plan returns a session that c can share, or the addresses to dial, or neither.
func (f *Finder) plan(c *candidate) (*session, []string) {
	select {
	case <-c.wake: // What it announces is about to be seen.
	default:
	}
	if c.life.Err() != nil {
		return nil, nil
	}
	ifaces, _ := f.links.Current()
	addrs := []string{c.locator}
	if c.locator == "" {
		if s := f.sessionOf(c.who); s != nil && f.accepts(c, s.Groups) {
			f.conclude(c, s, nil)
			return s, nil
		}
		if !c.listed && time.Since(c.lastUp) > rememberFor {
			f.forget(c)
			return nil, nil
		}
		if !f.accepts(c, c.groups) {
			return nil, nil
		}
		if version, _ := c.instance.Value("v"); version != protocolVersion {
			f.conclude(c, nil, fmt.Errorf("it speaks discovery version %q, and this program %q", version, protocolVersion))
			return nil, nil
		}
		addrs = c.route(ifaces)
	}
	if addrs = f.allowed(addrs, ifaces); len(addrs) == 0 {
		f.conclude(c, nil, errors.New("it has no address that the chosen interfaces reach (--iface)"))
		return nil, nil
	}
	return nil, addrs
}

// allowed keeps a Finder that is limited to loopback on this machine.
func (f *Finder) allowed(addrs []string, ifaces []network.Interface) []string {
	if f.links.Restricted() && network.OnlyLoopback(ifaces) {
		return network.KeepLoopback(addrs)
	}
	return addrs
}

// denialPatience leaves a denial to Await's callers before it is logged, once, for those who only wait.
const denialPatience = 3 * time.Second

func (f *Finder) conclude(c *candidate, s *session, err error) {
	c.session, c.tried, c.err = s, true, err
	if s != nil {
		f.noteFirst(c)
		f.reconcile()
	}
	if errors.Is(err, fault.ErrDenied) && len(f.sessions) == 0 && !f.warned && time.Since(c.known) > denialPatience {
		f.warned = true
		f.log.Warn("no registrar is in reach, and the keys of one do not match", "err", err)
	}
	f.progress.Notify()
}

// introduce is unicast discovery: it connects, and asks who is there.
func introduce(ctx context.Context, addrs []string) (*remote.Conn, description, error) {
	conn, err := remote.Dial(ctx, addrs...)
	if err != nil {
		return nil, description{}, err
	}
	if name, server := conn.Identity(); !server {
		return conn, description{}, fault.Errorf(fault.ErrDenied, "%s: %q is not certified as a server", conn.RemoteAddr(), name)
	}
	self, err := remote.Call[description](ctx, conn.Service(wire.Service), wire.Describe, nil)
	if err != nil {
		err = fmt.Errorf("%s does not answer as a registrar: %w", conn.RemoteAddr(), err)
	}
	return conn, self, err
}

// route orders the announced addresses. A registrar on this host is dialled by
// loopback, which outlasts every other address. The first attempt does so even
// if another link's answer has come sooner than the loopback's.
func (c *candidate) route(ifaces []network.Interface) []string {
	addrs := network.Rank(c.instance.HostPorts(), ifaces)
	loopback := net.JoinHostPort("127.0.0.1", strconv.Itoa(int(c.instance.Port)))
	isOwn := func(addr netip.Addr) bool { return holds(ifaces, addr) }
	if slices.Contains(addrs, loopback) || !c.tried && slices.ContainsFunc(c.instance.Addrs, isOwn) {
		others := slices.DeleteFunc(addrs, func(addr string) bool { return addr == loopback })
		return append([]string{loopback}, others...)
	}
	return addrs
}

// holds reports whether one of the interfaces has addr.
func holds(ifaces []network.Interface, addr netip.Addr) bool {
	return slices.ContainsFunc(ifaces, func(iface network.Interface) bool { return iface.Has(addr.Unmap()) })
}
