package channel

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/remote"
)

const (
	// datagramBacklog is how many datagrams wait for Receive. More are dropped.
	datagramBacklog = 1024
	tokenSize       = 8
	sealerPurpose   = "channel"
)

// sealerFor uses the group's key, unless the receiver has made one of its own.
func sealerFor(ctx context.Context, key []byte) *secure.Sealer {
	if len(key) == len(secure.Key{}) {
		ctx = secure.With(ctx, secure.FromKey(secure.Key(key)))
	}
	return secure.NewSealer(ctx, sealerPurpose)
}

// A udpPort receives a channel's datagrams. It opens a socket at each address
// that senders connect to, so it listens nowhere that the node does not.
type udpPort struct {
	ctx        context.Context
	interfaces []string
	token, key []byte
	sealer     *secure.Sealer
	messages   chan<- []byte
	readers    sync.WaitGroup

	mu      sync.Mutex
	sockets map[netip.Addr]network.PacketConn // Nil once closed.
}

func newUDPPort(ctx context.Context, interfaces []string, messages chan<- []byte) *udpPort {
	p := &udpPort{ctx: ctx, interfaces: interfaces, token: make([]byte, tokenSize), messages: messages, sockets: map[netip.Addr]network.PacketConn{}}
	rand.Read(p.token)
	if !secure.NewSealer(ctx, sealerPurpose).Allowed() {
		key := secure.NewKey()
		p.key = key[:]
	}
	p.sealer = sealerFor(ctx, p.key)
	return p
}

// ownAddr returns the address of this host that a sender calls host, with the
// zone that it has here.
func (p *udpPort) ownAddr(host string) (netip.Addr, error) {
	ifaces, err := network.From(p.ctx).Interfaces()
	if err != nil {
		return netip.Addr{}, err
	}
	if len(p.interfaces) > 0 {
		ifaces = network.Select(ifaces, p.interfaces)
	}
	for _, iface := range ifaces {
		for _, prefix := range iface.Addrs {
			if addr := prefix.Addr(); addr.String() == host && addr.IsLinkLocalUnicast() {
				return addr.WithZone(iface.Name), nil
			} else if addr.String() == host {
				return addr, nil
			}
		}
	}
	return netip.Addr{}, fault.Errorf(remote.ErrUnreachable, "%.64q is not the receiver's own address, and datagrams cannot follow a mapped port", host)
}

// invite tells a sender that has reached host how to send datagrams there.
func (p *udpPort) invite(host string) (openReply, error) {
	local, err := p.ownAddr(host)
	if err != nil {
		return openReply{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sockets == nil {
		return openReply{}, remote.ErrUnreachable
	}
	socket := p.sockets[local]
	if socket == nil {
		if socket, err = network.From(p.ctx).ListenUDP(p.ctx, local, 0); err != nil {
			return openReply{}, err
		}
		p.sockets[local] = socket
		p.readers.Go(func() { p.read(socket) })
	}
	return openReply{Port: socket.LocalAddr().Port(), Token: p.token, Key: p.key}, nil
}

func (p *udpPort) read(socket network.PacketConn) {
	// One spare byte shows up a datagram that is too long.
	buffer := make([]byte, tokenSize+MaxDatagramSize+p.sealer.Overhead()+1)
	for {
		n, _, err := socket.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || n == len(buffer) {
			continue
		}
		payload, err := p.sealer.Open(nil, buffer[:n])
		if message, ours := bytes.CutPrefix(payload, p.token); err == nil && ours {
			select {
			case p.messages <- message:
			default:
			}
		}
	}
}

func (p *udpPort) close() {
	p.mu.Lock()
	for _, socket := range p.sockets {
		socket.Close()
	}
	p.sockets = nil
	p.mu.Unlock()
	p.readers.Wait()
}

// A udpPath takes datagrams to one receiver, between the addresses that a
// connection has shown to work.
type udpPath struct {
	socket network.PacketConn
	to     netip.AddrPort
	token  []byte
	sealer *secure.Sealer
}

func openUDPPath(ctx context.Context, conn *remote.Conn, opened openReply) (*udpPath, error) {
	sealer := sealerFor(ctx, opened.Key)
	if !sealer.Allowed() {
		return nil, fault.Errorf(fault.ErrDenied, "the receiver gave no key for datagrams")
	}
	socket, err := network.From(ctx).ListenUDP(ctx, hostOf(conn.LocalAddr()), 0)
	if err != nil {
		return nil, err
	}
	return &udpPath{socket: socket, to: netip.AddrPortFrom(hostOf(conn.RemoteAddr()), opened.Port), token: opened.Token, sealer: sealer}, nil
}

func (p *udpPath) send(message []byte) {
	// A datagram that a firewall or a full buffer refuses is lost, like any other.
	_ = p.socket.WriteTo(p.sealer.Seal(nil, slices.Concat(p.token, message)), p.to)
}

func hostOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}
