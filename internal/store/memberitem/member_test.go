package memberitem

import (
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/tuple"
)

func TestMemberSurvivesItsAttribute(t *testing.T) {
	want := Member{Name: "007", Store: uuid.New(), Epoch: 1 << 51, ID: uuid.New(), Host: "pi", Leader: true, Term: 3, Provisional: true}
	other := tuple.Must("Host", tuple.Fields{"name": "a"})
	if got, ok := Parse([]tuple.Tuple{other, want.Attribute()}); !ok || got != want {
		t.Errorf("Parse = %+v, %v; want %+v", got, ok, want)
	}
	if _, ok := Parse([]tuple.Tuple{other}); ok {
		t.Error("found a member in an item that has none")
	}
	if !want.Is("007") || !want.Is(want.Store.String()) || want.Is(want.ID.String()) {
		t.Error("Is must accept the store's name and ID, and nothing else")
	}
}
