package api

import (
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

// postedIDs is the namespace of the IDs that postService derives from a type and a name.
var postedIDs = uuid.MustParse("6d0c5f0e-8a53-4f0b-9c1d-7e2b54a1d3c6")

// maxPosters bounds the items whose hosts are remembered.
const maxPosters = 1 << 16

// posters remembers which host renews each leased item, so that two
// hosts that post one type and name do not overwrite each other.
type posters struct {
	server uuid.UUID

	mu    sync.Mutex
	byID  map[uuid.UUID]poster
	swept time.Time
}

type poster struct {
	host  netip.Addr
	until time.Time
}

// choose returns the ID that follows from the item's first type and name. If that is taken, or
// another host's lease runs on it, a leased item gets one that also follows from its host and this server, and keeps it.
func (p *posters) choose(item lookup.Item, host netip.Addr, term time.Duration, taken bool, now time.Time) uuid.UUID {
	id := uuid.NewSHA1(postedIDs, fmt.Appendf(nil, "%s\x00%s", item.Types[0], item.Name))
	own := uuid.NewSHA1(id, append(host.AsSlice(), p.server[:]...))

	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.byID[id]
	if taken || p.byID[own].until.After(now) || term != leasing.Forever && first.until.After(now) && first.host != host {
		id = own
	}
	if now.Sub(p.swept) > time.Minute {
		maps.DeleteFunc(p.byID, func(_ uuid.UUID, old poster) bool { return !old.until.After(now) })
		p.swept = now
	}
	if delete(p.byID, id); term != leasing.Forever && len(p.byID) < maxPosters {
		p.byID[id] = poster{host, now.Add(term)}
	}
	return id
}
