package secure

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
)

// handshakeRecord is the first byte of every TLS connection.
const handshakeRecord = 0x16

// ErrNoKey is how [Server] refuses a peer that does not start TLS. The raw
// connection is still usable, to say so.
var ErrNoKey = fault.Errorf(fault.ErrDenied, "denied: this group needs a key, and none was given (--key-file or DJINN_KEY_FILE)")

// A Conn is a connection to a peer that has proved its membership. Once a
// reload has withdrawn what the peer proved or was allowed, nothing more is read from it.
type Conn struct {
	*tls.Conn
	credentials *Credentials
	clock       func() time.Time
	dialled     bool
	peer        Identity
	checked     atomic.Pointer[material] // what the peer was last found good against
	kept        atomic.Bool

	mu     sync.Mutex
	chain  []*x509.Certificate
	proved ed25519.PublicKey // the shared key that the peer last showed
	shown  *material         // what this side last showed
}

// Client runs the dialling side of mutual TLS 1.3 over raw. In an open group it
// returns raw. Errors for the wrong key match [fault.ErrDenied], and may come
// from the first Read. After an error the caller closes raw.
func Client(ctx context.Context, raw net.Conn) (net.Conn, error) {
	if From(ctx) == nil {
		return raw, nil
	}
	c, config := newConn(ctx)
	c.Conn, c.dialled = tls.Client(raw, config), true
	if err := c.HandshakeContext(ctx); err != nil {
		return nil, c.explain(err)
	}
	return c, nil
}

// Server is the accepting side of [Client]. Set a deadline on raw first.
func Server(ctx context.Context, raw net.Conn) (net.Conn, error) {
	if From(ctx) == nil {
		return raw, nil
	}
	first := make([]byte, 1)
	if _, err := io.ReadFull(raw, first); err != nil {
		return nil, err
	}
	c, config := newConn(ctx)
	err := ErrNoKey
	if first[0] == handshakeRecord {
		c.Conn = tls.Server(&rewound{Conn: raw, unread: first}, config)
		if err = c.explain(c.HandshakeContext(ctx)); err == nil {
			return c, nil
		}
	}
	if errors.Is(err, fault.ErrDenied) {
		c.credentials.refusals.log("from", raw.RemoteAddr(), "reason", err)
	}
	return nil, err
}

// PeerOf returns who is at the other end of a connection from [Client] or
// [Server]. In an open group that is nobody in particular, who may be a server.
func PeerOf(conn net.Conn) Identity {
	if c, ok := conn.(*Conn); ok {
		return c.peer
	}
	return Identity{Server: true}
}

// Keep lets a connection from [Client] or [Server] outlast reloads. It is for one that
// has a key of its own inside, and no heartbeat to carry [Conn.NewProof].
func Keep(conn net.Conn) {
	if c, ok := conn.(*Conn); ok {
		c.kept.Store(true)
	}
}

func newConn(ctx context.Context) (*Conn, *tls.Config) {
	c := &Conn{credentials: From(ctx), clock: network.From(ctx).WallClock}
	m := c.credentials.follow()
	c.shown = m
	return c, &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{m.certificate},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		// A peer is known by its key, not by a host name. VerifyConnection decides.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) (err error) {
			c.chain = state.PeerCertificates
			c.proved, _ = c.chain[0].PublicKey.(ed25519.PublicKey)
			c.peer, err = c.verify(m)
			return err
		},
	}
}

func (c *Conn) verify(m *material) (Identity, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	peer, err := Identity{Server: true}, error(nil)
	switch named := c.chain[0].Subject.CommonName != ""; {
	case m.isSite() && !named:
		err = errors.New("the peer has a shared key, and this side a certificate from a site CA")
	case m.isSite():
		peer, err = m.verifyChain(c.chain, c.clock())
	case named:
		err = errors.New("the peer has a certificate from a site CA, and this side a shared key")
	case m.accepted(c.proved) == nil:
		err = fmt.Errorf("wrong key: the peer uses key %s, which this side's key file (key %s) does not list",
			fingerprint(c.proved), fingerprint(m.keys[0].public))
	}
	// Streams that were allowed when they began must ask again.
	if old := c.checked.Load(); err == nil && old != nil && m.acl != nil && !c.dialled && !peer.Server && m.acl.withdraws(old.acl, peer.Name) {
		err = fmt.Errorf("the ACL's rules for %q have changed", peer.Name)
	}
	if err != nil {
		return Identity{}, fault.Errorf(fault.ErrDenied, "denied: %w", err)
	}
	c.checked.Store(m)
	return peer, nil
}

// explain gives a reason for the ways in which TLS reports a refusal.
func (c *Conn) explain(err error) error {
	// Every plain frame that opens a connection is short, so its length starts with zeros.
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.RecordHeader[0] == 0 && plain.RecordHeader[1] == 0 {
		return fault.Errorf(fault.ErrDenied, "denied: the peer has no key, and a keyed node never falls back to open")
	}
	alert, ok := errors.AsType[*net.OpError](err)
	if !ok || alert.Op != "remote error" {
		return err
	}
	m := c.credentials.current.Load()
	if m.isSite() {
		return fault.Errorf(fault.ErrDenied, "denied: the peer does not accept the certificate of %q, which lasts until %s (%w)",
			m.self.Name, m.certificate.Leaf.NotAfter.Format(time.DateOnly), alert.Err)
	}
	return fault.Errorf(fault.ErrDenied, "denied: wrong key: the peer does not accept this side's key %s", fingerprint(m.keys[0].public))
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if m := c.credentials.current.Load(); m != c.checked.Load() && !c.kept.Load() {
		if _, err := c.verify(m); err != nil {
			return 0, err
		}
	}
	if err != nil {
		err = c.explain(err)
	}
	return n, err
}

// Close closes the socket at once. TLS's own Close would wait on a peer that does not read.
func (c *Conn) Close() error { return c.NetConn().Close() }

// NewProof returns a proof to send to the peer if this side has reloaded its
// shared keys since the last one, and otherwise nil. With it the connection
// outlives the key that it was opened with. Ask at each heartbeat.
func (c *Conn) NewProof() []byte {
	m := c.credentials.follow()
	c.mu.Lock()
	stale := c.shown != m
	c.shown = m
	c.mu.Unlock()
	if !stale || m.isSite() {
		return nil
	}
	return c.proof(m.keys[0], c.dialled)
}

// AcceptProof takes note of the peer's [Conn.NewProof]. One for an unknown key changes nothing.
func (c *Conn) AcceptProof(proof []byte) {
	for _, key := range c.credentials.current.Load().keys {
		if hmac.Equal(proof, c.proof(key, !c.dialled)) {
			c.mu.Lock()
			c.proved = key.public
			c.mu.Unlock()
		}
	}
}

// proof is bound to the connection and the direction, so it cannot be replayed or reflected.
func (c *Conn) proof(key *groupKey, byDialler bool) []byte {
	state := c.ConnectionState()
	binding := must(state.ExportKeyingMaterial("EXPORTER-djinn-proof", nil, 32))
	if byDialler {
		return key.secret.derive("djinn proof 1 dialler", binding)
	}
	return key.secret.derive("djinn proof 1 server", binding)
}

// rewound gives back bytes that were read to see what a connection speaks.
type rewound struct {
	net.Conn
	unread []byte
}

func (r *rewound) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
