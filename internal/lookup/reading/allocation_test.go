//go:build !race

// Under the race detector, sync.Pool drops values at random.

package reading

import (
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

func TestALookupByIDAllocatesOnlyItsAnswer(t *testing.T) {
	r := emptyReader(History)
	rev, err := RevisionOf[local](catalog.Record{Item: catalog.Item{ID: uuid.UUID{1}, Types: []string{"printer"}}})
	if err != nil {
		t.Fatal(err)
	}
	r.Items.Put(rev)
	allocs := testing.AllocsPerRun(100, func() {
		found, err := r.Lookup(t.Context(), catalog.Search{Query: catalog.Query{ID: uuid.UUID{1}}, Max: 1})
		if err != nil || len(found.Records) != 1 {
			t.Errorf("found %d items: %v", len(found.Records), err)
		}
	})
	if allocs > 1 {
		t.Errorf("%v allocations", allocs)
	}
}
