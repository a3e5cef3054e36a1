package lookupcmd

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/render"
	"github.com/djinn/djinn/lookup"
)

// A formatFlag is --format. It is parsed as it is set, so a mistake does not wait for a lookup.
type formatFlag struct{ *render.Format }

func (f *formatFlag) Set(text string) (err error) {
	f.Format, err = render.ParseFormat(text)
	return err
}

func (*formatFlag) Type() string   { return "string" }
func (*formatFlag) String() string { return "" }

// check refuses --json beside --format. One that comes from a variable or a file gives way, as to any flag.
func (f *formatFlag) check(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if f.Format != nil && flag.Name == "json" && flag.Value.String() == "true" {
			err = errors.New("--format cannot go with --json; '{{json .}}' in a format gives the same as --json")
		}
	})
	return err
}

func (f *formatFlag) printGone(out *cli.Output, events []lookup.PastEvent, holder render.HolderFunc) error {
	text, err := f.GoneLines(events, holder)
	if err != nil {
		return err
	}
	return out.Text(text)
}

func (f *formatFlag) print(out *cli.Output, items []lookup.Item, holder render.HolderFunc) error {
	text, err := f.Lines(items, holder)
	if err != nil {
		return err
	}
	return out.Text(text)
}
