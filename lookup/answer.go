package lookup

import (
	"sort"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// An answer keeps the stamps of its records, by which several answers are merged.
type answer = catalog.Answer[catalog.Record]

// A soleAnswer is one that need not be merged, and so is read straight into items.
type soleAnswer struct {
	Total   int
	Records itemList
	Large   bool
}

// SelfContained holds since each record is copied whole.
func (*soleAnswer) SelfContained() {}

// An itemList is read from a list of records, and sorts by name.
type itemList []Item

func init() {
	codec.Define(codec.Codec[itemList]{
		Append: func(b []byte, _ itemList) ([]byte, error) {
			return b, fault.Invalidf("an item cannot be sent without its stamp")
		},
		Read: func(r *codec.Reader, items *itemList) {
			*items = catalog.ReadItems(r, func(it catalog.Item) Item { return Item(it) })
		},
	})
}

func (l itemList) Len() int { return len(l) }
func (l itemList) Less(i, j int) bool {
	return byName((*catalog.Item)(&l[i]), (*catalog.Item)(&l[j])) < 0
}
func (l itemList) Swap(i, j int) { l[i], l[j] = l[j], l[i] }

func (l itemList) sorted() []Item {
	if len(l) > 1 {
		sort.Sort(l)
	}
	return orEmpty(l)
}

func itemsOf(records []catalog.Record) []Item {
	items := make(itemList, len(records))
	for i := range records {
		items[i] = Item(records[i].Item)
	}
	return items.sorted()
}
