// Package commands lists the commands of djinn, for the program and for its man pages.
package commands

import (
	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/buscmd"
	"github.com/djinn/djinn/internal/cli/lookupcmd"
	"github.com/djinn/djinn/internal/cli/servercmd"
	"github.com/djinn/djinn/internal/cli/storecmd"
)

// All lists every command, under its heading in "djinn help".
func All(app *cli.App) []cli.Group {
	lookup, store := lookupcmd.Commands{App: app}, storecmd.Commands{App: app}
	bus, server := buscmd.Commands{App: app}, &servercmd.Commands{App: app}
	group := func(title string, commands ...*cobra.Command) cli.Group {
		return cli.Group{Title: title, Commands: commands}
	}
	return []cli.Group{
		group("Services", lookup.Register(), lookup.Deregister(), lookup.Find(), lookup.Watch(), lookup.History(), lookup.Browse(), lookup.Call(), lookup.Render(), server.Agent()),
		group("Shared work", store.Space(), store.Value(), store.Lock(), store.Reserve(), store.Locks(), store.Unlock(), store.Mailbox(), store.Txn()),
		group("Messages", bus.Pub(), bus.Sub(), bus.Request(), bus.Route()),
		group("Servers", server.Serve(), server.Config(), lookup.Status(), server.Doctor(), lookup.Registrars(), store.Cluster(), store.Backup(), store.Restore()),
		group("Security", server.Key(), server.CA(), server.Token()),
	}
}
