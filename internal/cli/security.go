package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/server"
)

// keyFiles holds --key-file and --acl-file.
var keyFiles server.SecurityConfig

func init() {
	globalFlags = append(globalFlags, func(_ *app, flags *pflag.FlagSet) func() ([]djinn.Option, error) {
		flags.Var(&textValue{&keyFiles.KeyFile, checkNamed}, "key-file", "lock the group with a `FILE` from \"key new\" or \"ca issue\"")
		flags.Var(&textValue{&keyFiles.ACLFile, checkNamed}, "acl-file", "allow identities only what `FILE` lists")
		return func() ([]djinn.Option, error) {
			return []djinn.Option{djinn.KeyFile(keyFiles.KeyFile), djinn.ACLFile(keyFiles.ACLFile)}, nil
		}
	})
	serveFlags = append(serveFlags, func(_ *app, _ *pflag.FlagSet, config *server.Config) func() error {
		return func() error {
			config.Security = keyFiles
			return secure.Files{Key: keyFiles.KeyFile, ACL: keyFiles.ACLFile}.Check()
		}
	})
	serveHangups = append(serveHangups, func(ctx context.Context, a *app, s *server.Server) error {
		credentials := secure.From(s.Node().Context(ctx))
		if err := credentials.Reload(); err != nil || credentials == nil {
			return err
		}
		a.logger.Info("reloaded the keys and rules")
		return nil
	})
}

// checkNamed keeps `--key-file "$UNSET"` from leaving a group open.
func checkNamed(path string) error {
	if path == "" {
		return errors.New("the file's name is empty")
	}
	return nil
}
