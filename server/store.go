package server

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/host"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/service"
)

// StoreConfig says what a server does for the store, which keeps spaces, locks,
// transactions and mailboxes. By default the server creates one if its group
// has none of that name, and is otherwise a spare that can be added to it.
type StoreConfig struct {
	// Name is the store's. The default is the name of the one in the state
	// directory, or else "default". With Join it may be the store's ID.
	Name string
	// Join makes the server another member of an existing store. It never creates one.
	Join bool
	// Off leaves the store to other servers.
	Off bool

	// MaxBytes caps what the store holds, MaxWaiters its blocked calls, and
	// MaxLeases what it has granted. Zero gives the default, which follows
	// [Config.MaxMemory]. Every member applies the leader's; a leader with no MaxBytes
	// takes the least among the members.
	MaxBytes, MaxWaiters, MaxLeases int
}

func (s *Server) startStore(ctx context.Context) error {
	c := s.config.Store
	switch {
	case c.Off && c.Join:
		return fault.Invalidf("a server cannot both join a store and keep none")
	case c.Off:
		return nil
	}
	config := host.Config{
		Name: c.Name, Join: c.Join, ServerID: s.ID(), Place: fmt.Sprint(s.config.State, s.config.Groups),
		Client: s.node.Client, Remote: s.remote, Offer: s.offer, Logger: s.logger,
		Store: service.Config{
			Lookup: s.node.Client, Logger: s.logger, FitMembers: s.shares.setsStoreCap,
			Limits: machine.Limits{Bytes: int64(c.MaxBytes), Waiters: c.MaxWaiters, Leases: c.MaxLeases, Events: int64(s.shares.storeEvents)},
		},
	}
	if s.dataDir != "" {
		config.Dir = filepath.Join(s.dataDir, "store")
	}
	storeHost, err := host.Start(ctx, config)
	if err != nil {
		return err
	}
	s.store = storeHost
	s.onClose(storeHost.Close)
	return nil
}

// storeName is the name or ID of the store that the server keeps, stands by for, or uses.
func (s *Server) storeName() string {
	if s.store == nil {
		return s.config.Store.Name
	}
	return s.store.Name()
}
