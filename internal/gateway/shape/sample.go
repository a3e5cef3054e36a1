package shape

import (
	"context"
	"slices"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// hintSample is how many items a hint is drawn from.
const hintSample = 200

// SampleAttributes returns the attributes of some of the items that match, and how many items that was.
func SampleAttributes(ctx context.Context, client *lookup.Client, template lookup.Template) (attributes []tuple.Tuple, items int, err error) {
	sample, _, err := client.LookupN(ctx, template, hintSample)
	for _, item := range sample {
		attributes = append(attributes, item.Attributes...)
	}
	return attributes, len(sample), err
}

// LookupHint is [VersionHint] for a template, on a sample of the items that meet its other conditions.
func LookupHint(ctx context.Context, client *lookup.Client, template lookup.Template) string {
	if !slices.ContainsFunc(template.Conditions(), SuggestsVersion) {
		return ""
	}
	others := slices.DeleteFunc(template.Conditions(), SuggestsVersion)
	sample, _, _ := SampleAttributes(ctx, client, lookup.Type(template.Types()...).WithID(template.ID()).And(others...)) // a hint can do without
	return VersionHint(template.Conditions(), sample)
}
