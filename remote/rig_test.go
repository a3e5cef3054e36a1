package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

const serverAddr = "server:7000"

var quiet = slog.New(slog.DiscardHandler)

type none = struct{}

// A rig is a server with the service "test", and a client host, in memory.
type rig struct {
	*testing.T
	net    *memnet.Network
	server *remote.Server
	ctx    context.Context // the client's

	hanging atomic.Int64 // Hang calls in progress
	sent    atomic.Int64 // elements that Count has sent
}

type setup struct {
	config         remote.ServerConfig
	server, client *secure.Credentials
}

func run(t *testing.T, s setup, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, net: memnet.New()}
		r.ctx = secure.With(r.net.Host("client").Context(t.Context()), s.client)
		ctx := secure.With(r.net.Host("server").Context(t.Context()), s.server)
		s.config.Logger = quiet
		r.server = remote.NewServer(ctx, s.config)
		t.Cleanup(func() { r.server.Close() })
		r.server.Handle("test", r.methods())
		listener, err := network.From(ctx).Listen(ctx, ":7000")
		r.ok(err)
		r.server.Serve(listener)
		test(r)
	})
}

// runOpenAndKeyed runs the test without TLS and with it.
func runOpenAndKeyed(t *testing.T, config remote.ServerConfig, test func(r *rig)) {
	t.Helper()
	key := secure.FromKey(secure.NewKey())
	t.Run("open", func(t *testing.T) { run(t, setup{config: config}, test) })
	t.Run("keyed", func(t *testing.T) { run(t, setup{config, key, key}, test) })
}

func (r *rig) methods() remote.Methods {
	return remote.Methods{
		"Echo": remote.Func(func(_ context.Context, text string) (string, error) { return text, nil }).Doc("repeats"),
		"Fill": remote.Func(func(_ context.Context, size int) (string, error) { return strings.Repeat("x", size), nil }),
		"Hang": remote.Func(func(ctx context.Context, _ string) (none, error) {
			r.hanging.Add(1)
			defer r.hanging.Add(-1)
			<-ctx.Done()
			return none{}, ctx.Err()
		}),
		"Count": remote.StreamFunc(func(_ context.Context, n int, send func(padded) error) error {
			for i := range n {
				if err := send(padded{i, strings.Repeat("x", 1000)}); err != nil {
					return err
				}
				r.sent.Add(1)
			}
			return nil
		}),
	}
}

type padded struct {
	N   int
	Pad string
}

func (r *rig) dial() *remote.Conn {
	r.Helper()
	conn, err := remote.Dial(r.ctx, serverAddr)
	r.ok(err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

// offer serves one more method, and returns the route to it.
func (r *rig) offer(name string, method remote.Method) remote.Route {
	r.server.Handle(name, remote.Methods{name: method})
	return r.dial().Service(name)
}

// hang starts a call that waits for its context, and returns where its error will arrive.
func (r *rig) hang(ctx context.Context, conn *remote.Conn, arg string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := remote.Call[none](ctx, conn.Service("test"), "Hang", arg)
		result <- err
	}()
	synctest.Wait()
	return result
}

func (r *rig) echoes(conn *remote.Conn) {
	r.Helper()
	if got, err := remote.Call[string](r.ctx, conn.Service("test"), "Echo", "hi"); err != nil || got != "hi" {
		r.Fatalf("Echo = %q, %v", got, err)
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) fails(err, kind error, mentions string) {
	r.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mentions) {
		r.Fatalf("got error %v, want %q mentioning %q", err, kind, mentions)
	}
}
