package office

import (
	"cmp"
	"context"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// Engine is an attribute of the printer's own, which clients can search by.
type Engine struct {
	PPM    int
	Duplex bool
}

// A Document is a job for the printer.
type Document struct {
	Title string
	Pages int
}

// Progress reports one printed page.
type Progress struct{ Page, Of int }

// ErrNoPaper keeps its identity across the network, so callers can test for it with errors.Is.
var ErrNoPaper = remote.NewError("printer.no-paper", "the tray holds too little paper")

const traySize = 250

// Printer offers a method that streams its results.
func Printer(ctx context.Context, node *djinn.Node, name string) error {
	methods := remote.Methods{
		"Print": remote.StreamFunc(func(_ context.Context, document Document, send func(Progress) error) error {
			if document.Pages > traySize {
				return ErrNoPaper
			}
			for page := range document.Pages {
				if err := send(Progress{page + 1, document.Pages}); err != nil {
					return err
				}
			}
			return nil
		}).Doc("Print a document, and report each page"),
	}
	item := lookup.Item{Types: []string{"printer"}, Name: cmp.Or(name, "hp-3"), Attributes: tuple.Of(room, Engine{PPM: 30, Duplex: true})}
	return offer(ctx, node, item, methods)
}
