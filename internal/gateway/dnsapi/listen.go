package dnsapi

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	maxConnections = 256
	// idleTimeout is how long a connection has to send a question and read its answer.
	idleTimeout = 10 * time.Second
	// retryPause follows a failure to accept.
	retryPause = time.Second
)

func (s *Server) listen(host string, port uint16) error {
	if addr, _ := netip.ParseAddr(host); host == "" || addr.IsUnspecified() {
		return s.listenOnLinks(port)
	}
	listener, err := network.From(s.life).Listen(s.life, s.config.Listen)
	if err != nil {
		return err
	}
	s.serveTCP(listener)
	_, err = s.serveUDP(s.addr.Addr())
	return err
}

// listenOnLinks keeps a UDP socket at each address, so that every answer leaves from the one that was asked.
func (s *Server) listenOnLinks(port uint16) error {
	links, err := s.watchLinks(s.config.Interfaces)
	if err != nil {
		return err
	}
	listener, err := network.Listen(s.life, links, int(port))
	if err != nil {
		return err
	}
	s.serveTCP(listener)
	bound := map[netip.Addr]context.CancelFunc{}
	ifaces, changed := links.Current()
	failure := s.rebind(bound, ifaces)
	if network.IsAddrInUse(failure) {
		return failure
	}
	s.tasks.Go(func() {
		links.Follow(s.life, changed, network.Retry(failure), func(ifaces []network.Interface) <-chan time.Time {
			return network.Retry(s.rebind(bound, ifaces))
		})
	})
	return nil
}

// rebind makes bound hold one socket for each address of ifaces.
func (s *Server) rebind(bound map[netip.Addr]context.CancelFunc, ifaces []network.Interface) (failure error) {
	wanted := map[netip.Addr]bool{}
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			addr := iface.Zoned(prefix.Addr())
			if wanted[addr] = true; bound[addr] == nil {
				var err error
				bound[addr], err = s.serveUDP(addr)
				failure = errors.Join(failure, err)
			}
		}
	}
	for addr, stop := range bound {
		if stop == nil {
			delete(bound, addr)
		} else if !wanted[addr] {
			stop()
			delete(bound, addr)
		}
	}
	if failure != nil { // as for an IPv6 address that is still being checked for duplicates
		s.logger.Debug("DNS cannot listen at every address yet", "error", failure)
	}
	return failure
}

func (s *Server) serveUDP(addr netip.Addr) (stop context.CancelFunc, err error) {
	conn, err := network.From(s.life).ListenUDP(s.life, addr, s.addr.Port())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.life)
	s.tasks.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	s.tasks.Go(func() {
		buffer := make([]byte, dns.DefaultMsgSize)
		for ctx.Err() == nil {
			// A failed read is about one datagram, such as one too long, unless the socket is closed.
			n, from, err := conn.ReadFrom(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				continue
			}
			if reply := s.respond(buffer[:n], from.Addr(), false); reply != nil {
				_ = conn.WriteTo(reply, from) // the asker repeats its question
			}
		}
	})
	return stop, nil
}

func (s *Server) serveTCP(listener net.Listener) {
	addr := listener.Addr().(*net.TCPAddr).AddrPort()
	s.addr = netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	s.atClose(func() { _ = listener.Close() })
	s.tasks.Go(func() {
		var conversations errgroup.Group
		conversations.SetLimit(maxConnections)
		for s.life.Err() == nil {
			if conn, err := listener.Accept(); err != nil {
				wake.Within(s.life, retryPause, nil)
			} else if !conversations.TryGo(func() error {
				s.converse(conn)
				return nil
			}) {
				_ = conn.Close()
			}
		}
		_ = conversations.Wait() // none fails
	})
}

func (s *Server) converse(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.life, func() { _ = conn.Close() })()
	from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	framed := dns.Conn{Conn: conn}
	for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		packet, err := framed.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		reply := s.respond(packet, from, true)
		if reply == nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}
