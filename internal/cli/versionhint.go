package cli

import (
	"context"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
)

// NoteVersions warns of a plain comparison in template that misjudges some item whose field is a version.
func NoteVersions(ctx context.Context, node *djinn.Node, template lookup.Template) {
	ctx, cancel := context.WithTimeout(ctx, HintTime)
	defer cancel()
	if hint := shape.LookupHint(ctx, node.Client, template); hint != "" {
		Note("%s", hint)
	}
}
