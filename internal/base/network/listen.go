package network

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// portAttempts bounds the search for a port that is free at every address.
	portAttempts = 10
	// rebindEvery is how often an address that could not be bound is tried again.
	rebindEvery = time.Second
)

// Listen accepts TCP connections on port, or on a free one if that is 0. If
// links is restricted it listens only at the addresses of its interfaces, as
// they come and go; otherwise at every address. The listener lives until
// Close. Its Addr is a *net.TCPAddr with the port and the first address at start.
func Listen(ctx context.Context, links *Links, port int) (net.Listener, error) {
	if port < 0 || port > 65535 {
		return nil, fault.Invalidf("port %d is not between 0 and 65535", port)
	}
	if !links.Restricted() {
		return links.stack.Listen(ctx, ":"+strconv.Itoa(port))
	}
	for attempt := 1; ; attempt++ {
		l, err := listenOnLinks(ctx, links, uint16(port))
		if port != 0 || !IsAddrInUse(err) || attempt == portAttempts {
			return l, err
		}
	}
}

// Retry tells [Links.Follow] when to bind again after err, which may be nil.
func Retry(err error) <-chan time.Time {
	if err == nil {
		return nil
	}
	return time.After(rebindEvery)
}

// IsAddrInUse reports whether err says that a port is taken.
func IsAddrInUse(err error) bool {
	const windowsAddrInUse = syscall.Errno(10048) // WSAEADDRINUSE
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, windowsAddrInUse)
}

// Bound holds one socket for each of some addresses.
type Bound map[netip.Addr]io.Closer

// Update keeps the sockets at addrs, and opens as many of the missing ones as it can.
func (b Bound) Update(addrs []netip.Addr, open func(netip.Addr) (io.Closer, error)) (failure error) {
	b.Keep(addrs)
	for _, addr := range addrs {
		if b[addr] != nil {
			continue
		}
		if socket, err := open(addr); err != nil {
			failure = errors.Join(failure, err)
		} else {
			b[addr] = socket
		}
	}
	return failure
}

// Keep closes the sockets that are not at addrs.
func (b Bound) Keep(addrs []netip.Addr) {
	for addr, socket := range b {
		if !slices.Contains(addrs, addr) {
			socket.Close()
			delete(b, addr)
		}
	}
}

// A linkListener merges one listener per address.
type linkListener struct {
	stack    Stack
	addr     netip.AddrPort
	accepted chan acceptance
	done     <-chan struct{}
	stop     context.CancelFunc
	workers  sync.WaitGroup
	bound    Bound // belongs to the goroutine that follows the links, once that runs
}

type acceptance struct {
	conn net.Conn
	err  error
}

func listenOnLinks(ctx context.Context, links *Links, port uint16) (net.Listener, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	l := &linkListener{
		stack:    links.stack,
		addr:     netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port),
		accepted: make(chan acceptance),
		done:     ctx.Done(),
		stop:     stop,
		bound:    Bound{},
	}
	ifaces, changed := links.Current()
	err := l.bind(ctx, ifaces)
	if err == nil && l.addr.Port() == 0 {
		err = l.choosePort(ctx)
	}
	if IsAddrInUse(err) || err != nil && len(l.bound) == 0 {
		l.bound.Keep(nil)
		l.Close()
		return nil, err
	}
	if addrs := listenAddrs(ifaces); len(addrs) > 0 {
		l.addr = netip.AddrPortFrom(addrs[0], l.addr.Port())
	}
	l.workers.Go(func() {
		defer l.bound.Keep(nil)
		links.Follow(ctx, changed, Retry(err), func(ifaces []Interface) <-chan time.Time { return Retry(l.bind(ctx, ifaces)) })
	})
	return l, nil
}

// choosePort finds a port to promise while there is no address to listen at.
func (l *linkListener) choosePort(ctx context.Context) error {
	probe, err := l.stack.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		return err
	}
	l.addr = netip.AddrPortFrom(l.addr.Addr(), probe.Addr().(*net.TCPAddr).AddrPort().Port())
	return probe.Close()
}

// bind listens at as many of the interfaces' addresses as it can, and no others.
func (l *linkListener) bind(ctx context.Context, ifaces []Interface) error {
	return l.bound.Update(listenAddrs(ifaces), func(addr netip.Addr) (io.Closer, error) {
		listener, err := l.stack.Listen(ctx, netip.AddrPortFrom(addr, l.addr.Port()).String())
		if err != nil {
			return nil, err
		}
		if l.addr.Port() == 0 {
			l.addr = netip.AddrPortFrom(l.addr.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
		}
		l.workers.Go(func() { l.forward(listener) })
		return listener, nil
	})
}

func listenAddrs(ifaces []Interface) (addrs []netip.Addr) {
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			// Other hosts can reach a routable address that was put on the loopback.
			if !iface.IsLoopback() || prefix.Addr().IsLoopback() {
				addrs = append(addrs, iface.Zoned(prefix.Addr()))
			}
		}
	}
	return addrs
}

func (l *linkListener) forward(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case l.accepted <- acceptance{conn, err}:
		case <-l.done:
			if err == nil {
				conn.Close()
			}
			return
		}
	}
}

func (l *linkListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.done:
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
}

func (l *linkListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *linkListener) Close() error {
	l.stop()
	l.workers.Wait()
	return nil
}
