package lookupcmd

import (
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

func (f *formatFlag) print(out *cli.Output, items []lookup.Item, holder render.HolderFunc) error {
	text, err := f.Lines(items, holder)
	if err != nil {
		return err
	}
	return out.Text(text)
}
