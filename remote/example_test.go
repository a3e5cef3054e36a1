package remote_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"

	"github.com/djinn/djinn/remote"
)

// A program that uses a Node gets the server and the connection from it.
func Example() {
	ctx := context.Background()
	type Level struct{ Percent int }
	errTooBright := remote.NewError("lamp.too-bright", "too bright")

	server := remote.NewServer(ctx, remote.ServerConfig{})
	defer server.Close()
	server.Handle("lamp", remote.Methods{
		"On": remote.Func(func(_ context.Context, level Level) (string, error) {
			if level.Percent > 100 {
				return "", fmt.Errorf("%d%%: %w", level.Percent, errTooBright)
			}
			return "lit", nil
		}),
		"Fade": remote.StreamFunc(func(_ context.Context, from Level, send func(Level) error) error {
			for percent := from.Percent; percent >= 0; percent -= 40 {
				if err := send(Level{percent}); err != nil {
					return err
				}
			}
			return nil
		}),
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server.Serve(listener)

	conn, err := remote.Dial(ctx, listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	lamp := conn.Service("lamp")

	fmt.Println(remote.Call[string](ctx, lamp, "On", Level{80}))
	_, err = remote.Call[string](ctx, lamp, "On", Level{120})
	fmt.Println(err, errors.Is(err, errTooBright))
	for level, err := range remote.Stream[Level](ctx, lamp, "Fade", Level{80}) {
		fmt.Println(level.Percent, err)
	}
	// Output:
	// lit <nil>
	// 120%: too bright true
	// 80 <nil>
	// 40 <nil>
	// 0 <nil>
}
