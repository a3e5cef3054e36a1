package djinn

import "context"

type securitySettings struct{}

// secure returns ctx with the node's keys.
func (s *settings) secure(ctx context.Context) (context.Context, error) { return ctx, nil }
