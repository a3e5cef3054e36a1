package server

import "context"

// BridgeConfig sets up the bridge service.
type BridgeConfig struct{}

type bridgeState struct{}

func (s *Server) startBridge(context.Context) error { return nil }
