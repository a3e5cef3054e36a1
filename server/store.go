package server

import "context"

// StoreConfig sets up the store service.
type StoreConfig struct{}

type storeState struct{}

func (s *Server) startStore(context.Context) error { return nil }
