package client

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

func TestChoiceOfStoreAndLeader(t *testing.T) {
	type members = []memberitem.Member
	low, high := uuid.UUID{1}, uuid.UUID{2}
	rivals := members{{Host: "a", Store: low}, {Host: "b", Store: high}}
	for name, c := range map[string]struct {
		members members
		asked   string
		inUse   uuid.UUID
		hosts   string // in the order to try them
		err     error
	}{
		"nothing is registered":     {err: ErrNoStore},
		"another name":              {members: rivals[:1], asked: "other", err: ErrNoStore},
		"two established stores":    {members: rivals, err: ErrTwoStores},
		"an ID tells them apart":    {members: rivals, asked: high.String(), hosts: "b"},
		"the store in use stays":    {members: rivals, inUse: high, hosts: "b"},
		"the store in use has gone": {members: rivals[:1], inUse: high, err: ErrNoStore},
		"established comes first": {
			members: members{{Host: "a", Store: low, Provisional: true}, {Host: "b", Store: high}}, hosts: "b",
		},
		"the lower ID among provisional": {
			members: members{{Host: "b", Store: high, Provisional: true}, {Host: "a", Store: low, Provisional: true}}, hosts: "a",
		},
		"the latest claim to lead": {
			members: members{{Host: "a", Store: low}, {Host: "b", Store: low, Leader: true, Term: 2}, {Host: "c", Store: low, Leader: true, Term: 3}},
			hosts:   "cba",
		},
		"a later epoch, even if provisional": {
			members: members{{Host: "a", Store: low, Epoch: 1, Leader: true}, {Host: "b", Store: low, Epoch: 2, Provisional: true}},
			hosts:   "ba",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var items []lookup.Item
			for i, m := range c.members {
				m.Name, m.ID = "main", uuid.UUID{byte(i)}
				items = append(items, lookup.Item{Attributes: []tuple.Tuple{m.Attribute()}})
			}
			if c.asked == "" {
				c.asked = "main"
			}
			chosen, err := choose(memberitem.Listings(items), c.asked, c.inUse)
			hosts := ""
			for _, m := range chosen {
				hosts += m.Host
			}
			if hosts != c.hosts || !errors.Is(err, c.err) {
				t.Errorf("got %q, %v; want %q, %v", hosts, err, c.hosts, c.err)
			}
		})
	}
}
