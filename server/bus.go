package server

import "context"

// BusConfig sets up the bus service.
type BusConfig struct{}

type busState struct{}

func (s *Server) startBus(context.Context) error { return nil }
