package discovery

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/remote"
)

// AnnouncerConfig describes a registrar.
type AnnouncerConfig struct {
	// ID is the registrar's lasting identity. It is required.
	ID uuid.UUID
	// Groups defaults to DefaultGroup.
	Groups []string
	// Interfaces holds patterns, such as "eth*". None means every eligible interface.
	Interfaces []string
	// Port is the TCP port at which the server listens.
	Port int
	// Advertise is a HOST:PORT to announce in place of this host's addresses and Port.
	Advertise string
	// Every repeats the announcement. Zero announces only at start and on changes.
	Every time.Duration
	// NoMulticast leaves the registrar to be found by locator alone.
	NoMulticast bool
	// Logger may be nil.
	Logger *slog.Logger
}

// An Announcer makes one registrar known.
type Announcer struct {
	// endpoint and publication are nil without multicast.
	endpoint    *dnssd.Endpoint
	publication *dnssd.Publication
	life        context.Context
	stop        context.CancelFunc
	tasks       sync.WaitGroup
	census      *wire.Census

	mu       sync.Mutex // guards what follows
	self     description
	instance dnssd.Instance
	changed  wake.Broadcast
}

// Announce answers unicast discovery on server, as its service "discovery",
// and publishes the registrar by multicast DNS until Close. The server should
// be listening already. The context does not bound the Announcer's life.
func Announce(ctx context.Context, server *remote.Server, cfg AnnouncerConfig) (*Announcer, error) {
	if cfg.ID == uuid.Nil {
		return nil, fault.Invalidf("a registrar needs an ID")
	}
	if cfg.Every != 0 && cfg.Every < time.Second {
		return nil, fault.Invalidf("announcements must be at least 1s apart, not %v", cfg.Every)
	}
	groups, err := registrarGroups(cfg.Groups)
	if err != nil {
		return nil, err
	}
	a := &Announcer{self: description{ID: cfg.ID, Run: rand.Uint32(), Host: network.From(ctx).Hostname(), Groups: groups}}
	a.census = wire.CensusFrom(ctx)
	if !cfg.NoMulticast {
		if a.instance, err = cfg.instance(a.self); err != nil {
			return nil, err
		}
		if a.endpoint, err = dnssd.Open(ctx, dnssd.Config{Interfaces: cfg.Interfaces, Logger: cfg.Logger}); err != nil {
			return nil, err
		}
	}
	a.life, a.stop = context.WithCancel(context.Background())
	server.Handle(wire.Service, remote.Methods{
		wire.Describe: remote.Func(a.describe).Inline().Doc("Gives the registrar's ID, host and groups."),
		wire.Next:     remote.Func(a.next).Doc("Waits until the description's version differs from the one given."),
	})
	if cfg.NoMulticast {
		return a, nil
	}
	if a.publication, err = a.endpoint.Publish(a.instance); err != nil {
		a.Close()
		return nil, err
	}
	if cfg.Every > 0 {
		a.tasks.Go(func() { wake.Every(a.life, cfg.Every, a.publication.Announce) })
	}
	return a, nil
}

func registrarGroups(names []string) ([]string, error) {
	groups, err := cleanGroups(orDefaultGroup(names))
	switch {
	case err != nil:
		return nil, err
	case len(groups) > maxGroups:
		return nil, fault.Limit("groups per registrar", len(groups), maxGroups)
	case slices.Contains(groups, AllGroups):
		return nil, fault.Invalidf("a registrar must name its groups: %q is only for finding", AllGroups)
	}
	return groups, nil
}

func (cfg AnnouncerConfig) instance(self description) (dnssd.Instance, error) {
	in := dnssd.Instance{Name: self.instanceName(), Type: wire.ServiceType, Text: self.text(), Unique: true}
	port := cfg.Port
	if cfg.Advertise != "" {
		hostPort, err := ParseLocator(cfg.Advertise)
		if err != nil {
			return in, err
		}
		host, portText, _ := net.SplitHostPort(hostPort)
		port, _ = strconv.Atoi(portText)
		if addr, err := netip.ParseAddr(host); err != nil {
			in.Host = host
		} else if !addr.IsUnspecified() {
			in.Addrs = []netip.Addr{addr}
		}
	}
	if port < 1 || port > math.MaxUint16 {
		return in, fault.Invalidf("a registrar's port must be from 1 to 65535, not %d", port)
	}
	in.Port = uint16(port)
	return in, nil
}

// SetGroups moves the registrar to other groups, and tells every Finder.
// None means DefaultGroup.
func (a *Announcer) SetGroups(groups ...string) error {
	groups, err := registrarGroups(groups)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Equal(groups, a.self.Groups) {
		return nil
	}
	a.self.Groups = groups
	a.self.Version++
	a.changed.Notify()
	if a.publication == nil {
		return nil
	}
	a.instance.Text = a.self.text()
	return a.publication.Update(a.instance)
}

// Close says goodbye by multicast and stops answering unicast discovery.
// Finders that are connected stay so until the server closes.
func (a *Announcer) Close() error {
	a.stop()
	a.tasks.Wait()
	if a.endpoint != nil {
		a.endpoint.Close()
	}
	return nil
}

var errStopping = fault.Errorf(ErrNoRegistrar, "the registrar is shutting down")

func (a *Announcer) describe(context.Context, struct{}) (description, error) {
	if a.life.Err() != nil {
		return description{}, errStopping
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	self := a.self
	self.Census = int(a.census.Load())
	return self, nil
}

func (a *Announcer) next(ctx context.Context, seen uint64) (description, error) {
	for {
		a.mu.Lock()
		self, changed := a.self, a.changed.Next()
		a.mu.Unlock()
		if self.Version != seen {
			return self, nil
		}
		if _, err := wake.ReceiveWhile(ctx, a.life, changed); err != nil {
			return description{}, cmp.Or(ctx.Err(), errStopping)
		}
	}
}
