// Package resolver lets Go's ordinary HTTP clients and dialers reach services by
// their place in lookup, in place of an address.
//
// The host "printer.djinn" is the service of type printer, and "hp-3.printer.djinn" is
// the one of that type named hp-3. Letter case counts only in the type. The item gives
// the port, so one in the URL is ignored. Every other host is reached as usual.
//
// Answers come from a cache that follows the registrars, so they cost no round trip,
// and go on while no registrar is in reach.
package resolver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

const (
	suffix = ".djinn"
	// maxHosts bounds the caches, since host names may come from outside.
	maxHosts = 1024
	// dialTimeout is ample on a LAN, and short enough to leave time for another match.
	dialTimeout = 3 * time.Second
)

// Config tunes a [Resolver]. The zero value is ready to use.
type Config struct {
	// Any lets a host have several matches. They take turns, and one that cannot be
	// dialled is passed over. Otherwise several matches give [lookup.ErrAmbiguous].
	Any bool
	// Hosts gives host names of your own to templates, for what a type and a name cannot say.
	Hosts map[string]lookup.Template
	// Base carries requests to other hosts, and lends its settings, such as TLS, to
	// those for services. The default is [http.DefaultTransport].
	Base *http.Transport
}

// A Resolver is an [http.RoundTripper] and a dialer. It is safe for concurrent use.
type Resolver struct {
	client *lookup.Client
	config Config

	mu     sync.Mutex
	hosts  map[string]*host
	uses   uint64
	closed bool
}

// A host is what is known of one host name.
type host struct {
	// readings are the ways in which to read the name. The first with a match counts.
	readings []reading
	lastUse  uint64 // The resolver's mutex guards it.

	mu         sync.Mutex
	turn       int                        // It starts anywhere, or programs that ask once would all get one match.
	transports map[string]*http.Transport // by the addresses that each dials
}

type reading struct {
	cache *lookup.Cache
	name  string // Empty for any. A template cannot tell it from an attribute called name.
}

// New returns a resolver that asks client, which is a node's Client. Close it when done.
func New(client *lookup.Client, config Config) *Resolver {
	if config.Base == nil {
		config.Base = defaultTransport()
	}
	return &Resolver{client: client, config: config, hosts: map[string]*host{}}
}

// Close stops the caches and closes idle connections to services.
func (r *Resolver) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, h := range r.hosts {
		h.close()
	}
	clear(r.hosts)
	return nil
}

// DialContext is [net.Dialer.DialContext] for "tcp", in which addr may name a service.
// It then needs no port, and uses the item's "tcp" endpoints, or else its "http" or "https" ones.
func (r *Resolver) DialContext(ctx context.Context, kind, addr string) (net.Conn, error) {
	if kind != "tcp" {
		return nil, fault.Invalidf("the resolver dials tcp, not %q", kind)
	}
	ctx = r.client.Context(ctx)
	name := (&url.URL{Host: addr}).Hostname()
	if !r.handles(name) {
		return network.From(ctx).Dial(ctx, addr)
	}
	_, matches, err := r.resolve(ctx, name, "tcp", "http", "https")
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, addrs := range matches {
		conn, err := r.dial(ctx, addrs)
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// dial races one item's addresses. Its error matches [remote.ErrUnreachable].
func (r *Resolver) dial(ctx context.Context, addrs []string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := network.DialFirst(r.client.Context(ctx), addrs)
	if err != nil {
		return nil, fault.Errorf(remote.ErrUnreachable, "%w", err)
	}
	return conn, nil
}

func (r *Resolver) handles(name string) bool {
	_, own := r.config.Hosts[name]
	_, inZone := labelsOf(name)
	return own || inZone
}

// labelsOf returns what comes before the suffix, which may be in any letter case.
func labelsOf(name string) (labels string, ok bool) {
	name = strings.TrimSuffix(name, ".")
	end := max(len(name)-len(suffix), 0)
	return name[:end], strings.EqualFold(name[end:], suffix)
}

// resolve returns the addresses of each match, in the order in which to try the matches.
// An item's addresses are those for the first of the protocols that it has.
func (r *Resolver) resolve(ctx context.Context, name string, protocols ...string) (*host, [][]string, error) {
	h, err := r.host(name)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.client.Timeout())
	defer cancel()
	items, err := h.items(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(items) == 0 {
		return nil, nil, fault.Errorf(lookup.ErrNoMatch, "no service matches %s", name)
	}
	if len(items) > 1 && !r.config.Any {
		return nil, nil, fault.Errorf(lookup.ErrAmbiguous, "%d services match %s, among them %q and %q: name one, or set Any",
			len(items), name, items[0].Name, items[1].Name)
	}
	var matches [][]string
	for _, item := range items {
		if i := slices.IndexFunc(protocols, func(p string) bool { return len(item.Addrs(p)) > 0 }); i >= 0 {
			matches = append(matches, item.Addrs(protocols[i]))
		}
	}
	if len(matches) == 0 {
		return nil, nil, fault.Errorf(lookup.ErrNoMatch, "%s has no endpoint for %s", name, strings.Join(protocols, " or "))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turn = (h.turn + 1) % len(matches)
	return h, slices.Concat(matches[h.turn:], matches[:h.turn]), nil
}

// host returns what is known of a name, and starts to follow it on first use.
func (r *Resolver) host(name string) (*host, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.uses++
	switch h := r.hosts[name]; {
	case h != nil:
		h.lastUse = r.uses
		return h, nil
	case r.closed:
		return nil, remote.ErrClosed
	case len(r.hosts) >= maxHosts:
		r.forgetOldest()
	}
	h := &host{turn: int(rand.Int32N(1 << 30)), lastUse: r.uses, transports: map[string]*http.Transport{}}
	add := func(template lookup.Template, itemName string) error {
		cache, err := r.client.NewCache(template)
		if err == nil {
			h.readings = append(h.readings, reading{cache, itemName})
		}
		return err
	}
	var err error
	if template, own := r.config.Hosts[name]; own {
		err = add(template, "")
	} else {
		// A type may have dots in it, so a.b is the type a.b, or else the b named a.
		labels, _ := labelsOf(name)
		if slices.Contains(strings.Split(labels, "."), "") {
			return nil, fault.Invalidf("%q has an empty label: want TYPE.djinn or NAME.TYPE.djinn", name)
		}
		err = add(lookup.Type(labels), "")
		if first, rest, ok := strings.Cut(labels, "."); ok && err == nil {
			err = add(lookup.Type(rest).And(tuple.Compare("name", tuple.Regexp, "(?i)^"+regexp.QuoteMeta(first)+"$")), first)
		}
	}
	if err != nil {
		h.close()
		return nil, err
	}
	r.hosts[name] = h
	return h, nil
}

// forgetOldest stops following the name that has gone unused longest.
func (r *Resolver) forgetOldest() {
	oldest := slices.MinFunc(slices.Collect(maps.Keys(r.hosts)), func(a, b string) int {
		return cmp.Compare(r.hosts[a].lastUse, r.hosts[b].lastUse)
	})
	r.hosts[oldest].close()
	delete(r.hosts, oldest)
}

func (h *host) items(ctx context.Context) ([]lookup.Item, error) {
	for _, reading := range h.readings {
		if err := reading.cache.Synced(ctx); err != nil {
			return nil, err
		}
		items := slices.DeleteFunc(reading.cache.Lookup(lookup.Template{}), func(item lookup.Item) bool {
			return reading.name != "" && !strings.EqualFold(item.Name, reading.name)
		})
		if len(items) > 0 {
			return items, nil
		}
	}
	return nil, nil
}

func (h *host) close() {
	for _, reading := range h.readings {
		reading.cache.Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, transport := range h.transports {
		transport.CloseIdleConnections()
	}
}
