package host

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/lookup"
)

// An addressBook remembers where lookup last showed the other members, for
// when the registrar that knew is itself the member that was lost. It is only a
// hint: a file that cannot be read counts as empty.
type addressBook struct {
	path string

	mu      sync.Mutex
	entries map[uuid.UUID]whereabouts
}

type whereabouts struct {
	Host  string   `json:"host"`
	Addrs []string `json:"addrs"`
}

func whereaboutsOf(l admin.Listing) whereabouts {
	return whereabouts{l.Host, l.Item.Addrs(lookup.ProtocolDjinn)}
}

func newAddressBook(dir string) *addressBook {
	return &addressBook{path: filepath.Join(dir, "addresses.json")}
}

func (b *addressBook) load() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = map[uuid.UUID]whereabouts{}
	if data, err := os.ReadFile(b.path); err == nil {
		_ = json.Unmarshal(data, &b.entries)
	}
}

func (b *addressBook) get(member uuid.UUID) whereabouts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[member]
}

// update saves what listings say of the peers, if that is news.
func (b *addressBook) update(peers []raftlog.Peer, self uuid.UUID, listings []admin.Listing) error {
	entries := map[uuid.UUID]whereabouts{}
	for _, peer := range peers {
		if peer.ID != self {
			entries[peer.ID] = b.get(peer.ID)
		}
	}
	for _, l := range listings {
		if _, wanted := entries[l.ID]; wanted {
			entries[l.ID] = whereaboutsOf(l)
		}
	}
	b.mu.Lock()
	same := reflect.DeepEqual(entries, b.entries)
	b.entries = entries
	b.mu.Unlock()
	if same {
		return nil
	}
	data, err := json.Marshal(entries)
	if err == nil {
		err = os.WriteFile(b.path, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the members' addresses: %w", err)
	}
	return nil
}

// whereabouts says where a member is, by lookup or else from memory.
func (h *Host) whereabouts(member uuid.UUID) whereabouts {
	if found := admin.Listings(h.stores.Lookup(lookup.ByID(member))); len(found) > 0 {
		return whereaboutsOf(found[0])
	}
	return h.book.get(member)
}

func (h *Host) addrs(member uuid.UUID) []string { return h.whereabouts(member).Addrs }
