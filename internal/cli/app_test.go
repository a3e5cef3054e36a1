package cli

import (
	"errors"
	"testing"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestARefusalOutranksTheOutageThatItCauses(t *testing.T) {
	if got := statusOf(errors.Join(lookup.ErrNoRegistrar, remote.ErrDenied)); got != statusDenied {
		t.Errorf("status %d", got)
	}
}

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
	check(new(app).rootCommand())
}
