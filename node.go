package djinn

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/lookup"
)

// A Node is one program's membership of its groups. Register, Lookup, Watch,
// Service and the rest of lookup come from the embedded [lookup.Client]. A Node
// is safe for concurrent use, and one is enough for a program.
type Node struct {
	*lookup.Client
	settings settings
	ctx      context.Context // carries the network and the keys, and never ends
	closing  sync.Once
	closeErr error

	mu     sync.Mutex
	parts  map[string]func() io.Closer
	made   []io.Closer
	closed bool
}

// Join starts to look for servers, and returns at once. It reads the DJINN_
// variables that the options name. The context does not bound the node's life:
// call Close.
func Join(ctx context.Context, options ...Option) (*Node, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	n := &Node{settings: s, parts: map[string]func() io.Closer{}}
	if n.ctx, err = s.secure(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	finder, err := discovery.NewFinder(n.ctx, discovery.Config{
		Groups: s.groups, Locators: s.locators, Interfaces: s.interfaces, Multicast: s.multicast, Logger: s.logger,
	})
	if err != nil {
		return nil, err
	}
	n.Client, err = lookup.NewClient(n.ctx, finder, lookup.Config{
		Interfaces: s.interfaces, State: s.state, Timeout: s.timeout, NoPeers: s.noPeers, Logger: s.logger,
	})
	if err != nil {
		finder.Close()
		return nil, err
	}
	return n, nil
}

// part returns the node's one client for a feature, made at first use. Making it
// may use other parts. One made after Close comes back closed.
func part[T io.Closer](n *Node, key string, create func(ctx context.Context) T) T {
	n.mu.Lock()
	get := n.parts[key]
	if get == nil {
		get = sync.OnceValue(func() io.Closer { return n.adopt(create(n.ctx)) })
		n.parts[key] = get
	}
	n.mu.Unlock()
	return get().(T)
}

func (n *Node) adopt(made io.Closer) io.Closer {
	n.mu.Lock()
	closed := n.closed
	if !closed {
		n.made = append(n.made, made)
	}
	n.mu.Unlock()
	if closed {
		made.Close()
	}
	return made
}

// Close gives up everything that the node holds, and waits for its work to end.
func (n *Node) Close() error {
	n.closing.Do(func() {
		n.mu.Lock()
		n.closed = true
		n.mu.Unlock()
		for _, made := range slices.Backward(n.made) {
			n.closeErr = errors.Join(n.closeErr, made.Close())
		}
		n.closeErr = errors.Join(n.closeErr, n.Client.Close())
		n.Finder().Close()
	})
	return n.closeErr
}
