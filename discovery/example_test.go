package discovery_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/remote"
)

// A Finder reaches a registrar without being told its address. Both keep to
// loopback here; leave Interfaces out to use the LAN.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	id := uuid.New()
	groups, loopback := []string{"example-" + id.String()}, []string{"lo"}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := remote.NewServer(ctx, remote.ServerConfig{})
	defer server.Close()
	server.Serve(listener)
	announcer, err := discovery.Announce(ctx, server, discovery.AnnouncerConfig{
		ID: id, Groups: groups, Interfaces: loopback, Port: listener.Addr().(*net.TCPAddr).Port,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer announcer.Close()

	finder, err := discovery.NewFinder(ctx, discovery.Config{Groups: groups, Interfaces: loopback})
	if err != nil {
		log.Fatal(err)
	}
	defer finder.Close()
	registrars, err := finder.Await(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(registrars), registrars[0].ID == id)
	// Output: 1 true
}

func ExampleParseLocator() {
	for _, locator := range []string{"nas", "djinn://10.0.0.5:7200", "fd00::5"} {
		fmt.Println(discovery.ParseLocator(locator))
	}
	// Output:
	// nas:7160 <nil>
	// 10.0.0.5:7200 <nil>
	// [fd00::5]:7160 <nil>
}
