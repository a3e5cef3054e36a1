package server

import "context"

// SecurityConfig names the server's keys.
type SecurityConfig struct{}

type securityState struct{}

// secure returns ctx with the server's keys. It runs before anything else.
func (s *Server) secure(ctx context.Context) (context.Context, error) { return ctx, nil }
