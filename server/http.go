package server

import "context"

// HTTPConfig sets up the http service.
type HTTPConfig struct{}

type httpState struct{}

func (s *Server) startHTTP(context.Context) error { return nil }
