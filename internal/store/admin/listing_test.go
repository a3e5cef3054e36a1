package admin_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
)

func TestAServerIsNamedByHostAddressOrTheStartOfItsID(t *testing.T) {
	servers := []admin.Member{
		{ID: uuid.UUID{0xab, 0xcd}, Host: "one", Addr: "10.0.0.1:7160"},
		{ID: uuid.UUID{0x12, 0x34}, Host: "twin", Addr: "10.0.0.10:7160"},
		{ID: uuid.UUID{0x56, 0x78}, Host: "twin", Addr: "10.0.0.10:7161"},
		{ID: uuid.UUID{0x9a, 0xbc}},
	}
	for word, want := range map[string]int{"ONE": 0, "10.0.0.1": 0, "ABCD": 0, "10.0.0.10:7161": 2, "9abc": 3} {
		if got, err := admin.Pick(servers, word); err != nil || got != servers[want] {
			t.Errorf("%q means %v (%v), want %v", word, got, err, servers[want])
		}
	}
	for word, want := range map[string]error{
		"": fault.ErrInvalid, "abc": lookup.ErrNoMatch, "on": lookup.ErrNoMatch, "twin": lookup.ErrAmbiguous, "10.0.0.10": lookup.ErrAmbiguous,
	} {
		if _, err := admin.Pick(servers, word); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", word, err, want)
		}
	}
}

func TestTwoStoresOfOneNameNeedAnID(t *testing.T) {
	listings := []memberitem.Listing{
		{Member: memberitem.Member{Name: "main", Store: uuid.UUID{1}}},
		{Member: memberitem.Member{Name: "main", Store: uuid.UUID{2}}},
	}
	if _, err := admin.Members(listings, "main"); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("the name gave %v", err)
	}
	second := listings[1].Store
	if got, err := admin.Members(listings, second.String()); err != nil || len(got) != 1 || got[0].Store != second {
		t.Errorf("the ID gave %v, %v", got, err)
	}
}
