// Package djinntest starts a private Djinn group for a test.
//
// A group has one server, which keeps everything in memory and listens on a free port of the loopback.
// Nothing in it multicasts, reads a DJINN_ variable or touches the user's state directory, so tests can run in parallel.
package djinntest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/server"
)

// timeout is longer than a node's default, because a machine that runs tests is busy.
const timeout = 10 * time.Second

// A Group is a server and the nodes that have joined it. It is safe for concurrent use.
type Group struct {
	t      testing.TB // nil if the group is from New
	name   string     // random, so that no node joins another test's server that reuses the port
	dir    string
	logger *slog.Logger
	server *server.Server

	mu     sync.Mutex
	nodes  []*djinn.Node
	closed bool
}

// Start starts a group that is closed when the test ends. Its warnings go to the test's log.
func Start(t testing.TB) *Group {
	t.Helper()
	g, err := start(t.Output())
	if err != nil {
		t.Fatalf("djinntest: %v", err)
	}
	g.t = t
	t.Cleanup(g.Close)
	return g
}

// New is [Start] for an example or a TestMain, which must call Close.
// Its warnings go to standard error, and it panics where Start would fail the test.
func New() *Group {
	g, err := start(os.Stderr)
	if err != nil {
		panic(fmt.Errorf("djinntest: %w", err))
	}
	return g
}

func start(log io.Writer) (*Group, error) {
	dir, err := os.MkdirTemp("", "djinntest-")
	if err != nil {
		return nil, err
	}
	g := &Group{
		name: "test-" + strings.ToLower(rand.Text()), dir: dir,
		logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	g.server, err = server.Start(context.Background(), server.Config{
		Groups: []string{g.name}, Interfaces: []string{"lo"}, Listen: "127.0.0.1:0", NoMulticast: true,
		Memory: true, State: dir, Logger: g.logger,
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return g, nil
}

// Join returns a new node, which is closed with the group. The options come after [Group.Options].
// If they are bad, it fails the test.
func (g *Group) Join(options ...djinn.Option) *djinn.Node {
	node, err := g.join(options)
	if err != nil {
		if g.t == nil {
			panic(fmt.Errorf("djinntest: %w", err))
		}
		g.t.Helper()
		g.t.Fatalf("djinntest: %v", err)
	}
	return node
}

func (g *Group) join(options []djinn.Option) (*djinn.Node, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errors.New("the group is closed")
	}
	node, err := djinn.Join(context.Background(), slices.Concat(g.Options(), []djinn.Option{djinn.Logger(g.logger)}, options)...)
	if err == nil {
		g.nodes = append(g.nodes, node)
	}
	return node, err
}

// Options returns what code that calls [djinn.Join] itself needs to join the group, with a timeout of 10 s.
// Each call names a new state directory, so each node has an identity of its own, as on a machine of its own.
func (g *Group) Options() []djinn.Option {
	return []djinn.Option{
		djinn.IgnoreEnvironment(), djinn.Group(g.name), djinn.Locator(g.server.Addr()), djinn.Interfaces("lo"),
		djinn.State(g.newState()), djinn.Timeout(timeout),
	}
}

// Environ is [Group.Options] for a child process, such as the djinn command or a Python script.
// It returns this process's environment, with the group's DJINN_ variables in place of the user's.
func (g *Group) Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DJINN_") })
	return append(env, "DJINN_GROUP="+g.name, "DJINN_LOCATOR="+g.server.Addr(), "DJINN_IFACE=lo",
		"DJINN_STATE="+g.newState(), "DJINN_TIMEOUT="+timeout.String())
}

func (g *Group) newState() string { return filepath.Join(g.dir, rand.Text()) }

// Close closes the nodes from Join, stops the server and removes the state directories. It can be repeated.
func (g *Group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	var err error
	for _, node := range slices.Backward(g.nodes) {
		err = errors.Join(err, node.Close())
	}
	if err = errors.Join(err, g.server.Close(), os.RemoveAll(g.dir)); err != nil {
		g.logger.Warn("the test group did not close cleanly", "error", err)
	}
}
