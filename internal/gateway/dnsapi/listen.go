package dnsapi

import (
	"context"
	"errors"
	"io"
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
	socket, err := s.serveUDP(s.addr.Addr())
	if err == nil {
		s.atClose(func() { _ = socket.Close() })
	}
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
	bound := network.Bound{}
	ifaces, changed := links.Current()
	failure := s.rebind(bound, ifaces)
	if network.IsAddrInUse(failure) {
		bound.Keep(nil)
		return failure
	}
	s.tasks.Go(func() {
		defer bound.Keep(nil)
		links.Follow(s.life, changed, network.Retry(failure), func(ifaces []network.Interface) <-chan time.Time {
			return network.Retry(s.rebind(bound, ifaces))
		})
	})
	return nil
}

// rebind makes bound hold one socket for each address of ifaces.
func (s *Server) rebind(bound network.Bound, ifaces []network.Interface) error {
	var addrs []netip.Addr
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			addrs = append(addrs, iface.Zoned(prefix.Addr()))
		}
	}
	failure := bound.Update(addrs, s.serveUDP)
	if failure != nil { // as for an IPv6 address that is still being checked for duplicates
		s.logger.Debug("DNS cannot listen at every address yet", "error", failure)
	}
	return failure
}

func (s *Server) serveUDP(addr netip.Addr) (io.Closer, error) {
	conn, err := network.From(s.life).ListenUDP(s.life, addr, s.addr.Port())
	if err != nil {
		return nil, err
	}

	s.tasks.Go(func() {
		buffer := make([]byte, dns.DefaultMsgSize)
		for s.life.Err() == nil {
			// A failed read is about one datagram, such as one too long, unless the socket is closed.
			n, from, err := conn.ReadFrom(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				continue
			}
			if reply := s.respond(buffer[:n], from.Addr(), addr, false); reply != nil {
				_ = conn.WriteTo(reply, from) // the asker repeats its question
			}
		}
	})
	return conn, nil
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
	to := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr()
	framed := dns.Conn{Conn: conn}
	for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		packet, err := framed.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		reply := s.respond(packet, from, to, true)
		if reply == nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}
