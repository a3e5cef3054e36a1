//go:build lab

package discovery_test

import (
	"context"
	"testing"
	"time"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

type onStack struct{ network.Stack }

func (s onStack) Context(ctx context.Context) context.Context { return network.With(ctx, s.Stack) }

func TestLabEachSystemsSocketsFindAndAreFound(t *testing.T) {
	t.Parallel()
	for system, on := range map[string]func(network.Stack) place{
		"darwin":  func(stack network.Stack) place { return likeXNU{stack} },
		"windows": func(stack network.Stack) place { return onStack{stack} },
	} {
		t.Run(system, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			guest, nas, lan := l.Host("guest"), l.Host("nas"), []string{"lan0"}
			stack := on(guest.StackLike(system))
			theirs := serve(t, stack, plain{Interfaces: lan})
			ours := serve(t, nas, plain{})
			find(t, stack, discovery.Config{Interfaces: lan}).sees(proc.Patience, theirs, ours)
			find(t, nas, discovery.Config{}).sees(proc.Patience, theirs, ours)
		})
	}
}

// This shows that the stand-in for macOS's kernel tells the two ways apart.
func TestLabLinuxsSocketsWouldHideAServerOnMacOS(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	serve(t, likeXNU{l.Host("mac").StackLike("linux")}, plain{})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if found, err := find(t, l.Host("nas"), discovery.Config{}).Await(ctx); err == nil {
		t.Errorf("found %v", found)
	}
}
