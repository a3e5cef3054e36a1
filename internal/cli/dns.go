package cli

import (
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/server"
)

func init() {
	serveFlags = append(serveFlags, func(_ *app, flags *pflag.FlagSet, config *server.Config) func() error {
		flags.Var(&textValue{&config.DNS.Listen, checkListen}, "dns", "answer DNS questions about TYPE.djinn at `ADDR`, such as 127.0.0.1:7153")
		return nil
	})
}
