package client

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/internal/testkit/memnet"
	"github.com/djinn/djinn/remote"
)

// A rig is a link on the host "client", and scripted daemons on "a" and "b".
type rig struct {
	*memnet.Network
	t    *testing.T
	ctx  context.Context // on the client's host; it ends if the test hangs
	link *Link
}

func onRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Network: memnet.New(), t: t}
		r.Host("a")
		r.Host("b")
		ctx, cancel := context.WithTimeout(r.Host("client").Context(t.Context()), 5*time.Minute)
		defer cancel()
		finder, err := discovery.NewFinder(ctx, discovery.Config{Locators: []string{"a:1", "b:1"}, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		t.Cleanup(func() { finder.Close() })
		r.ctx, r.link = ctx, NewLink(finder)
		test(t, r)
	})
}

// serve starts a server on host whose daemon has these methods.
func (r *rig) serve(host string, methods remote.Methods) {
	ctx, id := r.Host(host).Context(r.t.Context()), uuid.New()
	listener, err := network.From(ctx).Listen(ctx, ":1")
	must(r.t, err)
	server := remote.NewServer(ctx, remote.ServerConfig{})
	server.Handle(wire.ItemID(id).String(), methods)
	server.Serve(listener)
	announcer, err := discovery.Announce(ctx, server, discovery.AnnouncerConfig{ID: id, Port: 1, NoMulticast: true})
	must(r.t, err)
	r.t.Cleanup(func() {
		announcer.Close()
		server.Close()
	})
}

// run calls f until the test ends.
func (r *rig) run(f func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { f(r.ctx) })
	r.t.Cleanup(running.Wait)
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, d)
	r.t.Cleanup(cancel)
	return ctx
}

// loseAnswer cuts the connection of the call that a daemon is handling.
func (r *rig) loseAnswer() { r.Host("client").CutConnections() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
