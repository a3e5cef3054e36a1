package discovery_test

import (
	"net"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/remote"
)

// BenchmarkFirstRegistrar goes from nothing to a confirmed connection, on the real loopback.
func BenchmarkFirstRegistrar(b *testing.B) {
	ctx := b.Context()
	groups, lo := []string{uuid.NewString()}, []string{"lo"}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	server := remote.NewServer(ctx, remote.ServerConfig{})
	defer server.Close()
	server.Serve(listener)
	announcer, err := discovery.Announce(ctx, server, discovery.AnnouncerConfig{
		ID: uuid.New(), Groups: groups, Interfaces: lo, Port: listener.Addr().(*net.TCPAddr).Port,
	})
	check(b, err)
	defer announcer.Close()

	for b.Loop() {
		finder, err := discovery.NewFinder(ctx, discovery.Config{Groups: groups, Interfaces: lo})
		check(b, err)
		if found, changed := finder.Current(); len(found) == 0 {
			<-changed
		}
		b.StopTimer()
		finder.Close()
		b.StartTimer()
	}
}
