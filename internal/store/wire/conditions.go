package wire

import (
	"slices"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

// ConditionsSince returns the first version whose members can read the conditions of op.
// Earlier ones refuse its whole batch.
func (op *Op) ConditionsSince() Version {
	later := slices.ContainsFunc(op.Templates, catalog.HasLaterOperator)
	if s := op.Source; s != nil && !later {
		later = slices.ContainsFunc(s.Templates, catalog.HasLaterOperator) || s.Items != nil && s.Items.HasLaterOperator()
	}
	if later {
		return Version2
	}
	return Version1
}
