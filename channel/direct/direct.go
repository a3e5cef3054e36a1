// Package direct opens a private byte stream between two parties that have met
// some other way, typically through a subject on the bus.
//
// One party makes an [Invitation] and sends its ticket in a message. The other
// gives the ticket to [Dial]. The stream runs straight between the two, in TLS
// under a key that only the ticket holds, so it is encrypted and authenticated
// even in an open group. In a keyed group both must be members as well, and with
// a site CA each learns the other's name.
package direct

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/handover"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	handshakeTimeout = 5 * time.Second
	maxAddrs         = 16
	maxTicketSize    = 4 << 10
)

// A Conn is one end of the stream. It has no heartbeat: use deadlines to notice a silent peer.
// A stream that is cut reads as [io.EOF] too, so mark the end of what must arrive whole.
// Membership is checked when it opens, so it outlasts changes of keys and rules.
type Conn struct {
	net.Conn
	identity string
	release  func() error // of what the connection was accepted by
}

// Identity is the other party's name, as a site CA certified it. Without one it is empty.
func (c *Conn) Identity() string { return c.identity }

// Close ends the stream.
func (c *Conn) Close() error {
	err := c.Conn.Close()
	if c.release != nil {
		err = errors.Join(err, c.release())
	}
	return err
}

type ticket struct {
	Key   string
	Addrs []string
}

// An Invitation waits for the one party that has its ticket.
type Invitation struct {
	ticket   string
	key      *secure.Credentials
	links    *network.Links
	listener net.Listener
	server   *remote.Server
	arrived  chan *Conn
	open     context.Context          // ends once accepted or closed, with the cause remote.ErrClosed
	void     *context.CancelCauseFunc // a pointer, so that the type stays comparable

	mu sync.Mutex // held while deciding to call void
}

// Invite listens on the client's interfaces. Close the invitation when done.
func Invite(ctx context.Context, client *lookup.Client) (*Invitation, error) {
	ctx = client.Context(ctx)
	links, err := network.Watch(ctx, client.Interfaces())
	if err != nil {
		return nil, err
	}
	listener, err := network.Listen(ctx, links, 0)
	if err != nil {
		links.Close()
		return nil, err
	}
	key := secure.NewKey()
	inv := &Invitation{
		key: secure.FromKey(key), links: links, listener: listener, arrived: make(chan *Conn),
		server: remote.NewServer(ctx, remote.ServerConfig{MaxConnections: 4 * maxAddrs, Logger: client.Logger()}),
	}
	open, void := context.WithCancelCause(context.Background())
	inv.open, inv.void = open, &void
	inv.server.HandleProtocol(handover.Direct, inv.serve)
	inv.server.Serve(listener)

	t := ticket{Key: key.Text()}
	ifaces, _ := links.Current()
	addrs := network.Addrs(ifaces)
	for _, addr := range addrs[:min(len(addrs), maxAddrs)] {
		t.Addrs = append(t.Addrs, netip.AddrPortFrom(addr, uint16(listener.Addr().(*net.TCPAddr).Port)).String())
	}
	encoded, err := codec.Marshal(t)
	if err != nil {
		return nil, errors.Join(err, inv.Close())
	}
	inv.ticket = base64.RawURLEncoding.EncodeToString([]byte(encoded))
	return inv, nil
}

// Ticket is the text to send to the other party. Whoever reads it can use it, once.
func (inv *Invitation) Ticket() string { return inv.ticket }

func (inv *Invitation) serve(ctx context.Context, outer net.Conn) {
	stream, err := handshake(secure.With(ctx, inv.key), outer, secure.Server)
	if err != nil {
		return
	}
	conn := &Conn{Conn: stream, identity: secure.PeerOf(outer).Name, release: inv.server.Close}
	if wake.SendWhile(ctx, inv.open, inv.arrived, conn) == nil {
		<-ctx.Done() // returning would close it
	}
}

func handshake(ctx context.Context, outer net.Conn, side func(context.Context, net.Conn) (net.Conn, error)) (net.Conn, error) {
	if err := outer.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	stream, err := side(ctx, outer)
	if err != nil {
		return nil, err
	}
	secure.Keep(outer)
	return stream, outer.SetDeadline(time.Time{})
}

// Accept waits for the other party. After that the ticket is void, and Accept
// gives [remote.ErrClosed].
func (inv *Invitation) Accept(ctx context.Context) (*Conn, error) {
	conn, err := wake.ReceiveWhile(ctx, inv.open, inv.arrived)
	if err != nil {
		return nil, err
	}
	if !inv.finish() {
		conn.Conn.Close()
		return nil, remote.ErrClosed
	}
	// The byte tells the dialler that it was the one.
	if _, err := conn.Write([]byte{1}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// finish stops listening, and reports whether this was the first call.
func (inv *Invitation) finish() bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.open.Err() != nil {
		return false
	}
	(*inv.void)(remote.ErrClosed)
	inv.listener.Close()
	inv.links.Close()
	return true
}

// Close makes the ticket void. A stream that was accepted stays open.
func (inv *Invitation) Close() error {
	if inv.finish() {
		return inv.server.Close()
	}
	return nil
}

// Dial connects to the party that made the ticket, and waits for it to accept.
func Dial(ctx context.Context, client *lookup.Client, text string) (*Conn, error) {
	ctx = client.Context(ctx)
	key, addrs, err := parseTicket(text)
	if err != nil {
		return nil, err
	}
	ifaces, err := network.From(ctx).Interfaces()
	if err != nil {
		return nil, err
	}
	outer, err := remote.DialProtocol(ctx, handover.Direct, network.Rank(addrs, network.Select(ifaces, client.Interfaces()))...)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { outer.Close() })
	stream, err := handshake(secure.With(ctx, secure.FromKey(key)), outer, secure.Client)
	if err == nil {
		_, err = io.ReadFull(stream, make([]byte, 1))
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		outer.Close()
		return nil, fault.Errorf(remote.ErrUnreachable, "%s did not accept the ticket: %w", outer.RemoteAddr(), err)
	}
	return &Conn{Conn: stream, identity: secure.PeerOf(outer).Name}, nil
}

func parseTicket(text string) (secure.Key, []string, error) {
	if len(text) > maxTicketSize {
		return secure.Key{}, nil, fault.Limit("ticket size", len(text), maxTicketSize)
	}
	encoded, textErr := base64.RawURLEncoding.DecodeString(strings.TrimSpace(text))
	t, decodeErr := codec.Decode[ticket](codec.Raw(encoded))
	key, keyErr := secure.ParseKey(t.Key)
	if errors.Join(textErr, decodeErr, keyErr) != nil || len(t.Addrs) > maxAddrs {
		return secure.Key{}, nil, fault.Invalidf("not a ticket from Invitation.Ticket, or not all of one")
	}
	return key, t.Addrs, nil
}
