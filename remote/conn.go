package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
)

// A Conn is the calling end of one connection. It does not reconnect. It is
// safe for concurrent use.
type Conn struct {
	link   *link
	reader sync.WaitGroup
	credit creditPool
	// spare has the inboxes of plain calls that were answered. A pool for all
	// connections would carry their channels from one synctest bubble to another.
	spare sync.Pool

	mu     sync.Mutex
	calls  map[uint64]*inbox // nil once the connection has ended
	lastID uint64
	// answered is the latest call to be answered. If that is lastID, the peer
	// has read all that was sent, and a small write cannot block.
	answered uint64
}

// Dial connects to whichever of the "host:port" addresses answers first. They
// are tried in order, a quarter of a second apart. The context bounds the
// dialling only.
func Dial(ctx context.Context, addrs ...string) (*Conn, error) {
	socket, err := open(ctx, "", addrs)
	if err != nil {
		return nil, err
	}
	c := &Conn{link: newLink(socket, nil), calls: map[uint64]*inbox{}}
	c.reader.Go(c.readLoop)
	return c, nil
}

// Service returns the target for one service at the other end. A service in
// lookup is named by its item's ID.
func (c *Conn) Service(name string) Route { return Route{Conn: c, Service: name} }

// LocalAddr is this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.link.conn.LocalAddr() }

// RemoteAddr is the address that answered.
func (c *Conn) RemoteAddr() net.Addr { return c.link.conn.RemoteAddr() }

// Identity returns the peer's name, as a site CA certified it, and whether it
// may act as a Djinn server. Without a site CA the name is empty and any peer may.
func (c *Conn) Identity() (name string, server bool) {
	peer := secure.PeerOf(c.link.conn)
	return peer.Name, peer.Server
}

// Done is closed when the connection has ended, which a silent one does
// within six seconds.
func (c *Conn) Done() <-chan struct{} { return c.link.done }

// Err says why the connection ended, and is nil until then.
func (c *Conn) Err() error { return c.link.causeOr(nil) }

// Ping waits for the peer to answer a probe.
func (c *Conn) Ping(ctx context.Context) error {
	_, err := c.roundTrip(ctx, &frame{kind: kindPing}, nil)
	return err
}

// Close ends the connection. Calls in flight fail with [ErrOutcomeUnknown].
func (c *Conn) Close() error {
	c.link.end(errors.New("closed at this end"))
	c.link.writer.Wait()
	c.reader.Wait()
	return nil
}

func (c *Conn) readLoop() {
	var f frame
	var err error
	for err == nil {
		if err = c.link.next(&f); err == nil {
			err = c.deliver(&f)
		}
	}
	c.link.abort(err)

	lost := fault.Errorf(ErrOutcomeUnknown, "lost the connection to %s: %s", c.RemoteAddr(), c.Err().Error())
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, in := range c.calls {
		in.finish(reply{}, lost)
	}
	c.calls = nil
}

func (c *Conn) deliver(f *frame) error {
	if f.kind == kindError && f.id == 0 {
		return f.err
	}
	final := f.kind == kindResult || f.kind == kindError
	if !final && f.kind != kindElement {
		return nil
	}
	c.mu.Lock()
	in := c.calls[f.id]
	if final {
		delete(c.calls, f.id)
		c.answered = f.id
	}
	c.mu.Unlock()
	switch {
	case in == nil: // the caller has given up
	case final:
		in.finish(reply{f.body, f.buffer}, f.err)
	default:
		return in.push(reply{f.body, f.buffer}, f.size)
	}
	return nil
}

// start sends f under a new call ID, and routes the answers to in.
func (c *Conn) start(ctx context.Context, f *frame, appendBody func([]byte) ([]byte, error), in *inbox) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	f.alone = c.answered == c.lastID
	c.lastID++
	f.id = c.lastID
	open := c.calls != nil
	if open {
		c.calls[f.id] = in
	}
	c.mu.Unlock()

	err := errLinkDown
	if open {
		if err = c.link.send(ctx, f, appendBody); err == nil {
			return nil
		}
		c.forget(f.id)
	}
	if errors.Is(err, errLinkDown) {
		return fault.Errorf(ErrUnreachable, "the connection to %s has ended: %s", c.RemoteAddr(), c.Err().Error())
	}
	return err
}

// forget reports whether the call was still open.
func (c *Conn) forget(id uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, open := c.calls[id]
	delete(c.calls, id)
	return open
}

func (c *Conn) abandon(id uint64) {
	if c.forget(id) {
		c.link.sendControl(&frame{kind: kindCancel, id: id})
	}
}

func (c *Conn) roundTrip(ctx context.Context, f *frame, appendBody func([]byte) ([]byte, error)) (reply, error) {
	in, ok := c.spare.Get().(*inbox)
	if !ok {
		in = newInbox(0)
	}
	if err := c.start(ctx, f, appendBody, in); err != nil {
		return reply{}, err
	}
	select {
	case <-in.ready:
		result, err := in.result, in.err
		in.result, in.err = reply{}, nil
		c.spare.Put(in)
		return result, alignDeadline(ctx, err)
	case <-ctx.Done():
		c.abandon(f.id)
		return reply{}, fmt.Errorf("waiting for %s: %w", c.RemoteAddr(), ctx.Err())
	}
}

func (c *Conn) callsStarted() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastID
}

// endIfIdle ends the connection unless a call is open, or more than started have begun.
func (c *Conn) endIfIdle(started uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastID == started && len(c.calls) == 0 {
		c.link.end(errors.New("closed while idle"))
	}
}
