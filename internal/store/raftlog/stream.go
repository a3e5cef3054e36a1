package raftlog

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

// dialTimeout is short, so that a member's new address is soon tried.
const dialTimeout = 2 * time.Second

// streams carries Raft's connections over the servers' own ports. To Raft a
// member's address is its ID. A connection starts with the ID of the member
// that is wanted, which that member echoes, so a reused address does no harm.
type streams struct {
	ctx      context.Context // its end closes every connection
	self     uuid.UUID
	addrs    func(member uuid.UUID) []string
	accepted chan net.Conn
}

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	member, err := uuid.Parse(string(address))
	if err != nil {
		return nil, err
	}
	addrs := s.addrs(member)
	if len(addrs) == 0 {
		return nil, fmt.Errorf("no address is known for member %s", member)
	}
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	conn, err := network.Race(ctx, addrs, func(ctx context.Context, addr string) (net.Conn, error) {
		return dialMember(ctx, addr, member)
	})
	if err != nil {
		return nil, err
	}
	return &flowConn{Conn: s.own(conn), asks: true, buffer: limitSendBuffer(conn)}, nil
}

func dialMember(ctx context.Context, addr string, member uuid.UUID) (net.Conn, error) {
	conn, err := remote.DialProtocol(ctx, handover.Raft, addr)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	var echo uuid.UUID
	if _, err = conn.Write(member[:]); err == nil {
		_, err = io.ReadFull(conn, echo[:])
	}
	if !keep() || err != nil || echo != member {
		conn.Close()
		return nil, fmt.Errorf("member %s does not answer there", member)
	}
	return conn, nil
}

// serve hands conn to Raft, and returns when Raft is done with it or ctx ends.
func (s *streams) serve(ctx context.Context, conn net.Conn) {
	owned := s.own(conn)
	defer owned.Close()
	var wanted uuid.UUID
	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	if _, err := io.ReadFull(conn, wanted[:]); err != nil || wanted != s.self {
		return
	}
	if _, err := conn.Write(wanted[:]); err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if wake.Send(s.ctx, s.accepted, net.Conn(&flowConn{Conn: owned})) == nil {
		_ = wake.On(ctx, owned.closed) // Either way the connection is over.
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error   { return nil }
func (s *streams) Addr() net.Addr { return memberAddr(s.self.String()) }

type memberAddr string

func (memberAddr) Network() string  { return "member" }
func (a memberAddr) String() string { return string(a) }

// An ownedConn closes when its streams end.
type ownedConn struct {
	net.Conn
	disown func() bool
	hangUp func()
	closed chan struct{}
}

func (s *streams) own(conn net.Conn) *ownedConn {
	c := &ownedConn{Conn: secure.Proving(conn), closed: make(chan struct{})}
	c.hangUp = sync.OnceFunc(func() {
		conn.Close()
		close(c.closed)
	})
	c.disown = context.AfterFunc(s.ctx, c.hangUp)
	return c
}

func (c *ownedConn) Close() error {
	c.disown()
	c.hangUp()
	return nil
}
