package host

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/raftlog"
	"github.com/djinn/djinn/lookup"
)

// An addressBook remembers where lookup last showed the other members, for
// when the registrar that knew is itself the member that was lost. It is only a
// hint: a file that cannot be read counts as empty.
type addressBook struct {
	path string

	mu    sync.Mutex
	known map[uuid.UUID]location
}

type location struct {
	Host  string   `json:"host"`
	Addrs []string `json:"addrs"`
}

func locationOf(l memberitem.Listing) location {
	return location{l.Host, l.Item.Addrs(lookup.ProtocolDjinn)}
}

func newAddressBook(dir string) *addressBook {
	return &addressBook{path: filepath.Join(dir, "addresses.json")}
}

func (b *addressBook) load() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known = map[uuid.UUID]location{}
	if data, err := os.ReadFile(b.path); err == nil {
		_ = json.Unmarshal(data, &b.known)
	}
}

func (b *addressBook) get(member uuid.UUID) location {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known[member]
}

// update saves what listings say of the peers, if that is news.
func (b *addressBook) update(peers []raftlog.Peer, self uuid.UUID, listings []memberitem.Listing) error {
	known := map[uuid.UUID]location{}
	for _, peer := range peers {
		if peer.ID != self {
			known[peer.ID] = b.get(peer.ID)
		}
	}
	for _, l := range listings {
		if _, wanted := known[l.ID]; wanted {
			known[l.ID] = locationOf(l)
		}
	}
	b.mu.Lock()
	same := reflect.DeepEqual(known, b.known)
	b.known = known
	b.mu.Unlock()
	if same {
		return nil
	}
	data, err := json.Marshal(known)
	if err == nil {
		err = os.WriteFile(b.path, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the members' addresses: %w", err)
	}
	return nil
}

// location says where a member is, by lookup or else from memory.
func (h *Host) location(member uuid.UUID) location {
	if found := memberitem.Listings(h.stores.Lookup(lookup.ByID(member))); len(found) > 0 {
		return locationOf(found[0])
	}
	return h.book.get(member)
}

func (h *Host) addrs(member uuid.UUID) []string { return h.location(member).Addrs }
