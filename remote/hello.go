package remote

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
)

const (
	protocolName    = "djinn"
	protocolVersion = 1

	// helloTimeout bounds TLS and the hello together.
	helloTimeout = 5 * time.Second
	// maxHelloSize keeps a peer that has not yet said hello from costing memory.
	maxHelloSize = 4 << 10
)

// hello opens a connection. The caller offers a range of versions, and the
// server answers with the one that it chose as both ends of the range.
type hello struct {
	Protocol string
	Min, Max int
	// Then names a protocol that takes over the connection, in place of calls.
	Then string `djinn:"then,omitempty"`
}

func (h hello) check() error {
	if h.Protocol != protocolName {
		return fault.Invalidf("the peer speaks %.64q, not %q", h.Protocol, protocolName)
	}
	if h.Min > protocolVersion || h.Max < protocolVersion {
		return fault.Invalidf("no protocol version in common: one side has %d to %d, the other %d",
			h.Min, h.Max, protocolVersion)
	}
	return nil
}

func writeHello(socket net.Conn, then string) error {
	return writeFrame(socket, &frame{kind: kindHello}, appendValue(hello{protocolName, protocolVersion, protocolVersion, then}))
}

func writeFrame(socket net.Conn, f *frame, appendBody func([]byte) ([]byte, error)) error {
	encoded, err := appendFrame(nil, f, appendBody)
	if err == nil {
		_, err = socket.Write(encoded)
	}
	return err
}

// readHello reads and checks the peer's first frame, and not a byte more.
func readHello(socket net.Conn) (hello, error) {
	var header [headerSize]byte
	var f frame
	_, err := io.ReadFull(socket, header[:])
	if err == nil {
		err = readPayload(socket, binary.BigEndian.Uint32(header[:]), maxHelloSize, &f)
	}
	switch {
	case errors.Is(err, ErrDenied):
		return hello{}, err
	case errors.Is(err, ErrLimit):
		return hello{}, fault.Invalidf("the peer does not speak Djinn's protocol: it began with %q", header)
	case err != nil:
		return hello{}, fmt.Errorf("reading the Djinn hello: %w", err)
	case f.kind == kindError:
		return hello{}, f.err
	case f.kind != kindHello:
		return hello{}, fault.Invalidf("the first frame must be a hello")
	}
	h, err := codec.Decode[hello](f.body)
	if err != nil {
		return hello{}, fault.Invalidf("bad hello: %w", err)
	}
	return h, h.check()
}

// open races the addresses, and returns a connection that is past its hello.
func open(ctx context.Context, then string, addrs []string) (net.Conn, error) {
	socket, err := network.Race(ctx, addrs, func(ctx context.Context, addr string) (net.Conn, error) {
		raw, err := network.From(ctx).Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { raw.Close() })
		socket, err := greet(ctx, raw, then)
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			raw.Close()
			return nil, err
		}
		return socket, nil
	})
	if err != nil {
		return nil, fault.Errorf(ErrUnreachable, "%w", err)
	}
	return socket, nil
}

func greet(ctx context.Context, raw net.Conn, then string) (net.Conn, error) {
	if err := raw.SetDeadline(time.Now().Add(helloTimeout)); err != nil {
		return nil, err
	}
	socket, err := secure.Client(ctx, raw)
	if err != nil {
		return nil, err
	}
	if err := writeHello(socket, then); err != nil {
		return nil, err
	}
	answer, err := readHello(socket)
	if err != nil {
		return nil, err
	}
	if answer.Then != then {
		return nil, fault.Invalidf("the peer does not offer the protocol %q", then)
	}
	return socket, raw.SetDeadline(time.Time{})
}

// linger reads until the peer hangs up. Closing a socket with unread bytes
// resets it, which can destroy the refusal that is on its way.
func linger(socket net.Conn) {
	if socket.SetReadDeadline(time.Now().Add(flushTimeout)) == nil {
		_, _ = io.Copy(io.Discard, socket) // however it ends, the socket is closed next
	}
}
