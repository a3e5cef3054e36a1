package server

import (
	"context"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
)

// SecurityConfig names the server's keys. It follows changes to both files.
type SecurityConfig struct {
	// KeyFile is from "djinn key new" or "djinn ca issue --server". Without one the group is open.
	KeyFile string
	// ACLFile says what each identity may do. It needs a KeyFile from a site CA.
	ACLFile string
}

// loadKeys returns ctx with the server's keys. It runs before anything else.
func (s *Server) loadKeys(ctx context.Context) (_ context.Context, err error) {
	files := secure.Files{Key: s.config.Security.KeyFile, ACL: s.config.Security.ACLFile}
	if s.credentials, err = secure.Load(files, s.logger); err != nil {
		return nil, err
	}
	switch self := s.credentials.Self(); {
	case s.credentials == nil:
		s.logger.Info("the group is open: anyone on this network can read and change everything; to lock it, see `djinn key new`")
	case !self.Server:
		return nil, fault.Errorf(fault.ErrDenied, "key file %s: %q is not certified as a server; issue it with --server", files.Key, self.Name)
	case self.Name == "":
		s.logger.Info("the group is locked with a shared key")
	case files.ACL == "":
		s.logger.Info("the group is locked with a site CA; with no --acl-file, every identity may do everything", "identity", self.Name)
	default:
		s.logger.Info("the group is locked with a site CA and an ACL", "identity", self.Name)
	}
	return secure.With(ctx, s.credentials), nil
}
