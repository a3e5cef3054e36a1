package djinn

import (
	"cmp"
	"context"

	"github.com/djinn/djinn/internal/base/secure"
)

type securitySettings struct{ keyFile, aclFile string }

// KeyFile locks the node with a file from "djinn key new" or "djinn ca issue"
// (DJINN_KEY_FILE). The node follows changes to the file, and never talks to a
// peer that lacks a matching key.
func KeyFile(path string) Option { return func(s *settings) { s.keyFile = path } }

// ACLFile limits who may call the node's methods (DJINN_ACL_FILE). It needs a
// key file from a site CA. The node follows changes to the file.
func ACLFile(path string) Option { return func(s *settings) { s.aclFile = path } }

// secure returns ctx with the node's keys. A server's own node finds them there already.
func (s *settings) secure(ctx context.Context) (context.Context, error) {
	credentials, err := secure.Load(secure.Files{
		Key: cmp.Or(s.keyFile, s.variable("DJINN_KEY_FILE")),
		ACL: cmp.Or(s.aclFile, s.variable("DJINN_ACL_FILE")),
	}, s.logger)
	if credentials == nil {
		return ctx, err
	}
	return secure.With(ctx, credentials), nil
}
