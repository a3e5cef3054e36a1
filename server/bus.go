package server

import (
	"context"
	"sync"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/bus/daemon"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/lookup"
)

// BusConfig sets up the bus daemon. Zero gives the default, which for sizes follows [Config.MaxMemory].
type BusConfig struct {
	// NoMulticast makes the daemon exchange messages with the others by TCP alone.
	NoMulticast bool
	// Rate is the most bytes per second that it multicasts. The default is 32 MiB.
	Rate int
	// KeepBytes bounds the messages kept for slow and absent subscribers, and
	// separately the packets kept for repair. The default is 64 MiB, and the least 2 MiB.
	KeepBytes int
	// Subscriptions caps those of the server's own clients. The default is 16,384.
	Subscriptions int
}

func (s *Server) startBus(ctx context.Context) error {
	config := s.config.Bus
	bus, err := daemon.New(ctx, daemon.Config{
		Interfaces: s.config.Interfaces, NoMulticast: s.config.NoMulticast || config.NoMulticast,
		Rate: config.Rate, KeepBytes: config.KeepBytes, MaxSubscriptions: config.Subscriptions, Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.closeLater(bus)
	item := lookup.Item{ID: wire.ItemID(s.id), Types: []string{wire.ServiceType}, Name: network.From(ctx).Hostname()}
	if _, err := s.offer(ctx, item, bus.Methods()); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() { bus.MeetPeers(ctx, s.node.Client, item.ID) })
	s.onClose(func() error {
		stop()
		watching.Wait()
		return s.node.Bus().Close() // while there is still a daemon to take its last messages
	})
	return nil
}
