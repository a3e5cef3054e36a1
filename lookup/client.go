package lookup

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/remote"
)

// DefaultTimeout is how long a query looks for a registrar, and a call for its service.
const DefaultTimeout = 2 * time.Second

// Config sets up a [Client]. The zero value gives the defaults.
type Config struct {
	// Interfaces holds patterns, such as "eth*", for the interfaces at which
	// handlers listen and whose addresses items carry. None means every eligible one.
	Interfaces []string
	// State is the directory of the secret behind stable IDs and ownership. The
	// default is the user's state directory. Queries never touch it.
	State string
	// Timeout replaces [DefaultTimeout].
	Timeout time.Duration
	// NoPeers keeps the client out of peer lookup. Without a registrar it then finds
	// nothing, and opens no port to answer for its items.
	NoPeers bool
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Client uses all the registrars that a Finder finds as one lookup service.
// While there is none, it answers for its own items and asks its peers for theirs.
// It is safe for concurrent use.
type Client struct {
	finder    *discovery.Finder
	config    Config
	started   time.Time
	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	running   sync.WaitGroup
	closing   sync.Once
	warning   sync.Once   // that the state directory is unusable
	gathered  atomic.Bool // the Finder has waited for the registrars that it heard at the start
	pool      *remote.Pool
	routes    routes
	peers     *peer.Network
	standing  sync.Once // starts the standby, at the first registration
	joiner    *join.Joiner
	ephemeral *statedir.Secret // owns items with random IDs
	saved     func() (*statedir.Secret, error)

	mu            sync.Mutex
	closed        bool
	links         *network.Links // nil until needed
	addrs         []netip.Addr   // what items with ports carry
	server        *remote.Server // nil until a handler is registered
	port          int
	registrations map[uuid.UUID]*Registration

	readdressing sync.Mutex // taken before any other

	sharing sync.Mutex // taken before mu
	shared  map[string]*sharedCache
}

// NewClient returns a client on top of finder, which stays the caller's to
// close. It takes only values from ctx.
func NewClient(ctx context.Context, finder *discovery.Finder, config Config) (*Client, error) {
	if err := network.CheckPatterns(config.Interfaces); err != nil {
		return nil, err
	}
	config.Interfaces = slices.Clone(config.Interfaces)
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	c := &Client{
		finder: finder, config: config, started: time.Now(), pool: remote.NewPool(ctx), ephemeral: statedir.Ephemeral(),
		registrations: map[uuid.UUID]*Registration{}, shared: map[string]*sharedCache{},
	}
	if c.peers = peer.NewNetwork(ctx, finder, c.pool, config.Logger); config.NoPeers {
		c.peers.Off = "this node has opted out (--no-peers)"
	}
	c.routes.conns = map[*remote.Conn]bool{}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.saved = sync.OnceValues(func() (*statedir.Secret, error) {
		if given := statedir.From(ctx); given != nil {
			return given, nil
		}
		return statedir.Open(config.State)
	})
	// A link that has just come up can carry a connection before Links reports it.
	c.joiner = join.New(ctx, finder, join.Options{OnConnect: c.readdress, Logger: config.Logger})
	return c, nil
}

// Finder returns the source of the client's registrars.
func (c *Client) Finder() *discovery.Finder { return c.finder }

// Logger returns the client's logger.
func (c *Client) Logger() *slog.Logger { return c.config.Logger }

// Timeout returns how long one-shot work looks for a server.
func (c *Client) Timeout() time.Duration { return c.config.Timeout }

// Interfaces returns the patterns that choose the client's interfaces.
func (c *Client) Interfaces() []string { return slices.Clone(c.config.Interfaces) }

// Context returns ctx with the client's keys, for dialling or serving outside the client.
func (c *Client) Context(ctx context.Context) context.Context {
	return secure.Copy(network.With(ctx, network.From(c.ctx)), c.ctx)
}

// Close cancels the client's registrations, and ends its caches, handlers and calls.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.mu.Lock()
		c.closed = true
		registrations, links, server := c.registrations, c.links, c.server
		c.registrations = nil
		c.mu.Unlock()

		c.joiner.Withdraw()
		c.cancel()
		c.joiner.Close()
		for _, r := range registrations {
			r.claim.Close()
		}
		c.pool.Close()
		if server != nil {
			server.Close()
		}
		c.running.Wait()
		if links != nil {
			links.Close()
		}
	})
	return nil
}

// spawn runs f on a goroutine that Close waits for.
func (c *Client) spawn(f func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return remote.ErrClosed
	}
	c.running.Go(f)
	return nil
}

// known returns the registrars in reach, or none while the Finder may still be gathering them, as it does at the start.
func (c *Client) known() []discovery.Registrar {
	if c.ctx.Err() != nil || !c.gathered.Load() && time.Since(c.started) <= time.Second {
		return nil
	}
	found, _ := c.finder.Current()
	return found
}

// registrars returns those in reach, looking for one until deadline if need be.
func (c *Client) registrars(ctx context.Context, deadline time.Time) ([]discovery.Registrar, error) {
	if c.ctx.Err() != nil {
		return nil, remote.ErrClosed
	}
	if found := c.known(); len(found) > 0 {
		return found, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	found, err := c.finder.Await(ctx)
	if err == nil && ctx.Err() == nil {
		c.gathered.Store(true)
	}
	return found, err
}
