package cli

import (
	"context"
	"slices"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// hintSample is how many items a hint is drawn from.
const hintSample = 200

// SampleAttributes returns the attributes of some of the items that match, and how many items that was.
func SampleAttributes(ctx context.Context, node *djinn.Node, template lookup.Template) (attributes []tuple.Tuple, items int, err error) {
	sample, _, err := node.LookupN(ctx, template, hintSample)
	for _, item := range sample {
		attributes = append(attributes, item.Attributes...)
	}
	return attributes, len(sample), err
}

// NoteVersions warns of a plain comparison in template that misjudges some item whose field is a version.
func NoteVersions(ctx context.Context, node *djinn.Node, template lookup.Template) {
	if !slices.ContainsFunc(template.Conditions(), shape.SuggestsVersion) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, HintTime)
	defer cancel()
	others := slices.DeleteFunc(template.Conditions(), shape.SuggestsVersion)
	sample, _, _ := SampleAttributes(ctx, node, lookup.Type(template.Types()...).WithID(template.ID()).And(others...)) // a hint can do without
	if hint := shape.VersionHint(template.Conditions(), sample); hint != "" {
		Note("%s", hint)
	}
}
