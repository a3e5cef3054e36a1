package collect_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/djinn/djinn/internal/base/collect"
)

// JSON that is built with Map must show no elements as [] and not as null.
func TestMapOfNothingIsNotNil(t *testing.T) {
	if collect.Map(nil, strconv.Itoa) == nil {
		t.Error("got nil")
	}
}

func TestDistinctKeepsTheOrderAndItsInput(t *testing.T) {
	list := []int{3, 1, 3, 2, 1}
	if got := collect.Distinct(list); !slices.Equal(got, []int{3, 1, 2}) {
		t.Errorf("got %v", got)
	}
	if !slices.Equal(list, []int{3, 1, 3, 2, 1}) {
		t.Errorf("the input became %v", list)
	}
}
