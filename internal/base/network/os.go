package network

import (
	"context"
	"net"
	"os"
	"runtime"
	"time"
)

// From returns the Stack that With put in ctx, or else the operating system's.
func From(ctx context.Context) Stack {
	if stack, ok := ctx.Value(stackKey{}).(Stack); ok {
		return stack
	}
	return ownStack
}

var ownStack = Like(runtime.GOOS)

// Like returns the operating system's Stack, which opens sockets the way that it
// does on system, a GOOS. Linux can run every system's way.
func Like(system string) Stack { return osStack{system} }

type osStack struct{ system string }

func (osStack) Dial(ctx context.Context, addr string) (net.Conn, error) {
	dialer := net.Dialer{Control: retransmitSoon}
	return dialer.DialContext(ctx, "tcp", addr)
}

func (osStack) Listen(ctx context.Context, addr string) (net.Listener, error) {
	config := net.ListenConfig{Control: retransmitSoon}
	config.SetMultipathTCP(false) // Dial never asks for it.
	return config.Listen(ctx, "tcp", addr)
}

func (osStack) Hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}

func (osStack) WallClock() time.Time { return time.Now().Round(0) }

// pollInterval is how often to look where the system does not report changes.
const pollInterval = 500 * time.Millisecond
