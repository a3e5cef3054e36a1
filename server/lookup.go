package server

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/lookup/registrar"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// startLookup starts what every other service needs: the port, the registrar and the server's own node.
func (s *Server) startLookup(ctx context.Context) (err error) {
	ctx, limits := wire.WithCensus(ctx), s.config.Limits
	s.registrar, err = registrar.New(ctx, registrar.Config{
		ID: s.id, Dir: s.dataDir, State: s.config.State, Logger: s.logger,
		MaxItems: limits.Items, MaxBytes: limits.ItemBytes, MaxWatches: limits.Watches, HistoryBytes: s.shares.historyBytes,
	})
	if err != nil {
		return err
	}
	s.closeLater(s.registrar)
	listeners, err := s.listen(ctx)
	if err != nil {
		return err
	}
	s.remote = remote.NewServer(ctx, remote.ServerConfig{
		MaxConnections: limits.Connections, MaxCalls: limits.Calls, MaxCallMemory: limits.CallMemory, Logger: s.logger,
	})
	s.closeLater(s.remote)
	s.registrar.Serve(s.remote)

	announcer, err := discovery.Announce(ctx, s.remote, discovery.AnnouncerConfig{
		ID: s.id, Groups: s.config.Groups, Interfaces: s.config.Interfaces, Port: s.addr.Port, Advertise: s.advertise,
		Every: s.config.AnnounceEvery, NoMulticast: s.config.NoMulticast, Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.closeLater(announcer)
	for _, listener := range listeners {
		s.remote.Serve(listener)
	}
	if err := s.join(ctx); err != nil {
		return err
	}
	s.registrar.Share(s.node.Finder())
	_, err = s.offer(ctx, lookup.Item{
		ID: s.id, Types: []string{catalog.RegistrarType},
		Attributes: []tuple.Tuple{tuple.Must("Registrar", tuple.Fields{"groups": s.config.Groups})},
	}, remote.Methods{
		"Stats": remote.Func(func(context.Context, struct{}) (registrar.Stats, error) {
			return s.registrar.Stats(), nil
		}).Doc("what the registrar holds and has done"),
	})
	return err
}

func (s *Server) join(ctx context.Context) (err error) {
	options := []djinn.Option{
		djinn.IgnoreEnvironment(), djinn.NoPeers(), djinn.Group(s.config.Groups...), djinn.Interfaces(s.config.Interfaces...),
		djinn.Locator(s.local), djinn.Locator(s.config.Locators...), djinn.Logger(s.logger),
	}
	if name := s.config.Store.Name; name != "" {
		options = append(options, djinn.Store(name))
	}
	if !s.config.NoMulticast {
		options = append(options, djinn.Multicast())
	}
	if s.node, err = djinn.Join(ctx, options...); err == nil {
		s.closeLater(s.node)
	}
	return err
}

// offer offers methods on the server's port, and registers their item at every
// registrar until the server closes. An item with no ID gets one that is the
// same at each start of this server, for the same first type and name.
func (s *Server) offer(ctx context.Context, item lookup.Item, methods ...remote.Methods) (*lookup.Registration, error) {
	if item.ID == uuid.Nil {
		item.ID = s.identity.ID("hosted", s.id.String(), item.Types[0], item.Name)
	}
	item.Attributes = slices.Concat(item.Attributes, tuple.Of(lookup.HostedBy{Registrar: s.id.String()}))
	var options []lookup.RegisterOption
	if s.advertise != "" {
		item.Endpoints = append(slices.Clip(item.Endpoints), lookup.Endpoint{Protocol: lookup.ProtocolDjinn, Addr: s.advertise})
	} else {
		options = append(options, lookup.Port(lookup.ProtocolDjinn, s.addr.Port))
	}
	s.remote.Handle(item.ID.String(), methods...)
	return s.node.Register(ctx, item, options...)
}
