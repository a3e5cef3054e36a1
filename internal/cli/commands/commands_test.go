package commands

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/cli"
)

func TestEveryCommandIsDescribed(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Short == "" {
			t.Errorf("%s has no summary", cmd.CommandPath())
		}
		cmd.InheritedFlags() // panics if one of its flags clashes with a global one
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	app := new(cli.App)
	check(app.Root(All(app)))
}
