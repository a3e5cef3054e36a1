package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
)

const loopback = "127.0.0.1"

type listening struct {
	addr      *net.TCPAddr
	advertise string // the one address to give out; empty to follow the interfaces
	local     string // where the server's own node connects
}

// Addr returns a "host:port" at which the server listens, to use as a locator.
func (s *Server) Addr() string {
	if s.addr.IP.IsUnspecified() || s.addr.IP == nil {
		return s.local
	}
	return s.addr.String()
}

// listen opens the server's port, and a way in for its own node that no change of address breaks.
func (s *Server) listen(ctx context.Context) ([]net.Listener, error) {
	host, port, err := s.parseListen()
	if err != nil {
		return nil, err
	}
	main, err := s.listenAt(ctx, host, port)
	if s.config.Listen == "" && network.IsAddrInUse(err) {
		if main, err = s.listenAt(ctx, host, 0); err == nil {
			s.logger.Info("the default port is busy, so another is used", "busy", port, "port", main.Addr().(*net.TCPAddr).Port)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listening for clients: %w", err)
	}
	s.onClose(ignoringError(main.Close)) // the remote server has closed it, unless the start failed
	s.addr = main.Addr().(*net.TCPAddr)
	if host != "" && s.advertise == "" {
		s.advertise = s.addr.String()
	}
	switch {
	case s.addr.IP.IsLoopback():
		s.local = s.addr.String()
	case host == "" && len(s.config.Interfaces) == 0:
		s.local = net.JoinHostPort(loopback, strconv.Itoa(s.addr.Port))
	default:
		side, err := network.From(ctx).Listen(ctx, net.JoinHostPort(loopback, "0"))
		if err != nil {
			return nil, fmt.Errorf("listening on loopback: %w", err)
		}
		s.onClose(ignoringError(side.Close))
		s.local = side.Addr().String()
		return []net.Listener{main, side}, nil
	}
	return []net.Listener{main}, nil
}

// parseListen returns "" as the host for every address.
func (s *Server) parseListen() (host string, port int, err error) {
	if s.config.Advertise != "" {
		if s.advertise, err = discovery.ParseLocator(s.config.Advertise); err != nil {
			return "", 0, fmt.Errorf("address to advertise: %w", err)
		}
	}
	if s.config.Listen == "" {
		return "", discovery.DefaultPort, nil
	}
	host, portText, err := net.SplitHostPort(s.config.Listen)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fault.Invalidf("bad address to listen at, %q: want HOST:PORT or :PORT", s.config.Listen)
	}
	addr, _ := netip.ParseAddr(host)
	if addr.IsUnspecified() {
		host = ""
	}
	if (addr.IsLoopback() || host == "localhost") && len(s.config.Interfaces) == 0 && s.advertise == "" {
		s.config.Interfaces = []string{"lo"} // nobody else could connect
	}
	return host, int(number), nil
}

func (s *Server) listenAt(ctx context.Context, host string, port int) (net.Listener, error) {
	if host != "" {
		return network.From(ctx).Listen(ctx, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	links, err := network.Watch(ctx, s.config.Interfaces)
	if err != nil {
		return nil, err
	}
	s.onClose(infallible(links.Close))
	return network.Listen(ctx, links, port)
}

func infallible(f func()) func() error {
	return func() error {
		f()
		return nil
	}
}

func ignoringError(f func() error) func() error { return infallible(func() { _ = f() }) }
