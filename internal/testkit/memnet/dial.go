package memnet

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/wake"
)

// dialTimeout is how long Linux repeats an unanswered SYN.
const dialTimeout = 127 * time.Second

func (b *boot) Dial(ctx context.Context, addr string) (net.Conn, error) {
	b.net.mu.Lock()
	target, err := b.resolve(addr)
	b.net.mu.Unlock()
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	if !target.Addr().IsValid() || target.Addr().IsUnspecified() {
		target = netip.AddrPortFrom(loopback4, target.Port())
	}
	trying, cancel := context.WithTimeoutCause(context.Background(), dialTimeout, syscall.ETIMEDOUT)
	defer cancel()
	for err = ctx.Err(); err == nil; {
		var c *conn
		b.net.mu.Lock()
		c, err = b.connect(target)
		changed := b.net.changed.Next()
		b.net.mu.Unlock()
		if c != nil {
			return c, nil
		}
		if err == nil {
			_, err = wake.ReceiveWhile(ctx, trying, changed)
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(target), Err: err}
}

// connect returns neither a connection nor an error if the attempt is swallowed.
func (b *boot) connect(target netip.AddrPort) (*conn, error) {
	if b.dead {
		return nil, errDead
	}
	p, ok := b.host.route(target.Addr())
	if !ok {
		return nil, nil
	}
	there := p.in.host
	source, sourceThere, targetThere := p.out.Zoned(p.source), p.in.Zoned(p.source), p.in.Zoned(target.Addr())
	if !b.net.carries(b.host, source, there, target.Addr()) || !b.net.carries(there, targetThere, b.host, sourceThere) {
		return nil, nil
	}
	for _, l := range there.boot.listeners {
		if l.addr.Port() == target.Port() && covers(l.addr.Addr(), targetThere) {
			port := b.nextPort()
			near := b.newConn(netip.AddrPortFrom(source, port), target)
			far := there.boot.newConn(netip.AddrPortFrom(targetThere, target.Port()), netip.AddrPortFrom(sourceThere, port))
			near.peer, far.peer = far, near
			l.backlog = append(l.backlog, far)
			l.wake.Signal()
			return near, nil
		}
	}
	return nil, syscall.ECONNREFUSED
}

// resolve reads "host:port". An empty host gives the zero Addr.
func (b *boot) resolve(addr string) (netip.AddrPort, error) {
	name, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, &net.AddrError{Err: "invalid port", Addr: portText}
	}
	ip, err := netip.ParseAddr(name)
	switch host := b.net.hostNamed(name); {
	case err == nil || name == "":
	case name == "localhost":
		ip = loopback4
	case host != nil:
		ip = host.addr()
	default:
		return netip.AddrPort{}, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), nil
}

type listener struct {
	boot    *boot
	addr    netip.AddrPort
	backlog []*conn
	closed  bool
	wake    sync.Cond
}

func (b *boot) Listen(_ context.Context, addr string) (net.Listener, error) {
	b.net.mu.Lock()
	defer b.net.mu.Unlock()
	local, err := b.resolve(addr)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: err}
	}
	taken := collect.Map(b.listeners, func(l *listener) netip.AddrPort { return l.addr })
	if local, err = b.bind(local, taken); err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: net.TCPAddrFromAddrPort(local), Err: err}
	}
	l := &listener{boot: b, addr: local, wake: sync.Cond{L: &b.net.mu}}
	b.listeners = append(b.listeners, l)
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	l.wake.L.Lock()
	defer l.wake.L.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
		}
		l.wake.Wait()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Close() error {
	l.wake.L.Lock()
	defer l.wake.L.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	for _, c := range l.backlog {
		c.close(endByReset)
	}
	l.closed, l.backlog = true, nil
	l.boot.listeners = without(l.boot.listeners, l)
	l.wake.Broadcast()
}
