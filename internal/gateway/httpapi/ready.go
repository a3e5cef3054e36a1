package httpapi

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/memberitem"
)

// readyFor is how long an answer to /readyz stands. Anyone may ask, and asking a cluster costs it a write.
const readyFor = 500 * time.Millisecond

// A storeWatch remembers the server's own store, so that it is missed when lookup no longer has it.
type storeWatch struct {
	mu   sync.Mutex
	seen bool
	id   uuid.UUID

	asking   sync.Mutex
	answered time.Time
	verdict  error
}

func (g *Gateway) storeName() string { return cmp.Or(g.config.StoreName, memberitem.DefaultName) }

func (g *Gateway) isOwn(s admin.Status) bool {
	return memberitem.Member{Name: s.Name, Store: s.ID}.Is(g.storeName())
}

// stores is [admin.All], with the server's own store there even if nothing is left of it.
func (g *Gateway) stores(ctx context.Context) ([]admin.Status, error) {
	all, err := admin.All(ctx, g.node.Client)
	w := &g.ownStore
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.IndexFunc(all, g.isOwn); i >= 0 {
		w.seen, w.id = true, cmp.Or(all[i].ID, w.id)
	} else if w.seen || g.config.NeedsStore {
		all = append(all, admin.Status{Name: g.storeName(), ID: w.id})
	}
	return all, err
}

// ready passes while the server is live and its store takes writes. It needs no token, so it names nothing.
func (g *Gateway) ready(x *exchange) error {
	w := &g.ownStore
	w.asking.Lock()
	if time.Since(w.answered) >= readyFor {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(x.r.Context()), collectTimeout)
		w.verdict, w.answered = g.checkStore(ctx), time.Now()
		cancel()
	}
	verdict := w.verdict
	w.asking.Unlock()
	if verdict != nil {
		return verdict
	}
	return g.health(x)
}

func (g *Gateway) checkStore(ctx context.Context) error {
	all, err := g.stores(ctx)
	own := slices.DeleteFunc(all, func(s admin.Status) bool { return !g.isOwn(s) })
	switch {
	case len(own) > 1 && !own[1].Provisional:
		return fault.Errorf(client.ErrTwoStores, "two stores have one name; 'djinn doctor' says more")
	case err != nil || len(own) > 0 && own[0].Outage() != nil:
		return fault.Errorf(client.ErrNoStore, "the store takes no writes; 'djinn doctor' says why")
	}
	return nil
}
