package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/lookup/join"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/remote"
)

// minTerm is the shortest lease that can be renewed in time.
const minTerm = 100 * time.Millisecond

// A RegisterOption changes how an item is registered.
type RegisterOption func(*registerConfig)

type registerConfig struct {
	methods           []remote.Methods
	ports             []port
	term              time.Duration
	random, exclusive bool
}

type port struct {
	protocol string
	number   int
}

// Handler offers methods as the item's service, and gives it the endpoints at which to call them.
func Handler(methods ...remote.Methods) RegisterOption {
	return func(c *registerConfig) { c.methods = append(c.methods, methods...) }
}

// Port gives the item an endpoint at each of this host's addresses, and follows them as they change.
func Port(protocol string, number int) RegisterOption {
	return func(c *registerConfig) { c.ports = append(c.ports, port{protocol, number}) }
}

// Lease sets how long the item outlives its holder. The default is 10 s, and the least 100 ms.
func Lease(term time.Duration) RegisterOption { return func(c *registerConfig) { c.term = term } }

// RandomID gives an item that has no ID a new one, and leaves the state directory alone.
func RandomID() RegisterOption { return func(c *registerConfig) { c.random = true } }

// Exclusive refuses an item whose ID another process with the same state
// directory holds, where it would otherwise take over. An item with a derived
// ID is always exclusive.
func Exclusive() RegisterOption { return func(c *registerConfig) { c.exclusive = true } }

// checkUsable refuses a service whose types leave it nothing to offer. One that has
// other methods may be in use, so it is served, and the server logs the error.
func checkUsable(sets []remote.Methods) (errs error) {
	for _, methods := range sets {
		err := methods.Err()
		for name, m := range methods {
			isMachinery := strings.Contains(name, "/")
			if err == nil || !isMachinery && (remote.Methods{name: m}).Err() == nil {
				return nil
			}
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

func newRegisterConfig(options []RegisterOption) (registerConfig, error) {
	var config registerConfig
	for _, option := range options {
		option(&config)
	}
	if err := checkUsable(config.methods); err != nil {
		return config, err
	}
	for _, p := range config.ports {
		if p.number < 1 || p.number > 65535 {
			return config, fault.Invalidf("port %d is not between 1 and 65535", p.number)
		}
	}
	if config.term != 0 && config.term < minTerm {
		return config, fault.Invalidf("a lease of %v is too short: the least is %v", config.term, minTerm)
	}
	return config, nil
}

// Register keeps an item at every registrar, through outages, until the
// registration or the client is closed. It returns once the registrars in reach
// hold the item or, with none, once the client answers for it as a peer. A client
// that is no peer waits for a registrar until its timeout from starting, and then
// returns all the same: the item is registered when one appears.
//
// An item with no ID gets one that stays the same across restarts, derived from
// the state directory, its first type and its name. One with no name is called
// after the host, and its ports count in place of the name. Two live items with
// one derived ID are refused, unless they have neither name nor ports: then the
// second gets a random ID.
func (c *Client) Register(ctx context.Context, item Item, options ...RegisterOption) (*Registration, error) {
	config, err := newRegisterConfig(options)
	if err != nil {
		return nil, err
	}
	r := &Registration{client: c, ports: config.ports, item: Item((*catalog.Item)(&item).Clone())}
	if err := r.start(config); err != nil {
		r.release()
		return nil, err
	}
	c.standBy()
	deadline := c.started.Add(c.config.Timeout)
	if r.awaitOffered(ctx, deadline) {
		return r, nil
	}
	if _, err = c.registrars(ctx, deadline); err == nil {
		err = r.joined.Flush(ctx)
	} else if errors.Is(err, ErrNoRegistrar) && !errors.Is(err, remote.ErrDenied) && !errors.Is(err, context.Canceled) {
		err = nil
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Registration) start(config registerConfig) error {
	c := r.client
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := (*catalog.Item)(&r.item).Validate(); err != nil {
		return err
	}
	if len(config.methods) > 0 {
		server, number, err := c.listen()
		if err != nil {
			return fmt.Errorf("listening for calls: %w", err)
		}
		r.server, r.ports = server, append(slices.Clip(r.ports), port{ProtocolDjinn, number})
	}
	owner, err := r.identify(config)
	if err != nil {
		return err
	}
	if r.server != nil {
		r.server.Handle(r.id.String(), guarded(config.methods, r.item.Types)...)
	}
	r.item.ID = r.id
	c.nameAfterHost(&r.item)
	listed, err := c.withPorts(r.item, r.ports)
	if err != nil {
		return err
	}
	r.joined, err = c.joiner.Add(join.Config{
		Record: catalog.Record{Item: listed}, Owner: owner, Term: config.term,
		OnEnd: func(cause error) {
			c.config.Logger.Warn("an item is no longer registered", "id", r.id, "err", cause)
			r.release()
		},
	})
	return err
}

// guarded lets a call through if the ACL, should there be one, allows it for any of the types.
func guarded(sets []remote.Methods, types []string) []remote.Methods {
	allow := func(ctx context.Context, method string) error {
		caller := secure.CallerFrom(ctx)
		if !caller.Limited() || slices.ContainsFunc(types, func(name string) bool { return caller.May(secure.Call, name+":"+method) }) {
			return nil
		}
		return secure.Allow(ctx, secure.Call, types[0]+":"+method)
	}
	for i, methods := range sets {
		sets[i] = methods.Guard(allow)
	}
	return sets
}

// identify gives r its ID, and returns the secret that owns it.
func (r *Registration) identify(config registerConfig) (*statedir.Secret, error) {
	c, id := r.client, r.item.ID
	if id == uuid.Nil && config.random {
		return c.ephemeral, r.adopt(uuid.New(), nil)
	}
	owner, err := c.saved()
	if err != nil {
		if c.config.State != "" {
			return nil, err
		}
		// A device with a read-only disk should still be found.
		owner = c.ephemeral
		c.warning.Do(func() { c.config.Logger.Warn("items will get new IDs at the next start", "err", err) })
	}
	derived := id == uuid.Nil
	if derived {
		id = deriveID(owner, r.item, config.ports)
	}
	var claim *statedir.Lock
	if derived || config.exclusive {
		claim, err = owner.Claim(id)
	} else {
		err = nil
	}
	if err == nil {
		err = r.adopt(id, claim)
	}
	switch {
	case !errors.Is(err, statedir.ErrLocked):
		return owner, err
	case !derived:
		return nil, fault.Invalidf("item %s is already held on this machine", id)
	case r.item.Name == "" && len(config.ports) == 0 && len(r.item.Endpoints) == 0:
		return c.ephemeral, r.adopt(uuid.New(), nil)
	default:
		return nil, fault.Invalidf("this %s is already held on this machine, as %s; a second one needs its own name (--name)", r.item.Types[0], id)
	}
}

func deriveID(owner *statedir.Secret, item Item, ports []port) uuid.UUID {
	parts := []string{item.Types[0], item.Name}
	if item.Name == "" {
		for _, p := range ports {
			parts = append(parts, strconv.Itoa(p.number))
		}
		parts = append(parts, item.Addrs("")...)
	}
	return owner.ID(parts...)
}

// adopt lists r with its client under id.
func (r *Registration) adopt(id uuid.UUID, claim *statedir.Lock) (err error) {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		err = remote.ErrClosed
	case c.registrations[id] != nil:
		err = statedir.ErrLocked
	default:
		r.id, r.claim, c.registrations[id] = id, claim, r
		return nil
	}
	claim.Close()
	return err
}

func (c *Client) nameAfterHost(item *Item) {
	if item.Name == "" {
		item.Name = network.From(c.ctx).Hostname()
	}
}
