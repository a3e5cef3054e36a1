package lookup

import (
	"slices"

	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/tuple"
)

// An Edit is one atomic change to an item's attributes. Exact duplicates collapse.
type Edit struct {
	edit catalog.Edit
}

// A Modification has a tuple.Template called Match, and a tuple.Tuple called
// Change whose fields overwrite those of every tuple that matches. Change must be
// of Match's type or a supertype. A zero Change deletes the tuples.
type Modification = catalog.Modification

// AddAttributes adds tuples.
func AddAttributes(attributes ...tuple.Tuple) Edit {
	return Edit{catalog.Edit{Add: slices.Clone(attributes)}}
}

// SetAttributes replaces all tuples.
func SetAttributes(attributes ...tuple.Tuple) Edit {
	return Edit{catalog.Edit{Clear: true, Add: slices.Clone(attributes)}}
}

// ModifyAttributes changes tuples. Every Match sees them as they were before the
// edit, and where two changes clash the earlier wins.
func ModifyAttributes(modifications ...Modification) Edit {
	return Edit{catalog.Edit{Modify: slices.Clone(modifications)}}
}

// Checked returns e for use on an administrator's behalf. It is denied if it
// touches a tuple of type ServiceInfo, ServiceType or Status, which only the
// service should set.
func (e Edit) Checked() Edit {
	e.edit.Checked = true
	return e
}
