package lookup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/remote"
)

// ErrAmbiguous means that several items match where one was wanted.
var ErrAmbiguous = fault.New("ambiguous", "several items match")

const (
	// sharedIdleTime is how long the cache behind services outlives their last use.
	sharedIdleTime = time.Minute
	maxNamed       = 5
)

// A Service is a [remote.Target] that finds its item by template. It sticks to
// the first item that it uses and follows it as it moves, so keep the value for
// as long as calls should go to one item. It needs no closing, and is safe for
// concurrent use.
//
// A call waits up to the client's timeout for the item to be in reach. Then it
// fails with [remote.ErrUnreachable], and with [ErrNoMatch] or [ErrNoRegistrar]
// if one of those is the cause.
type Service struct {
	client   *Client
	template Template
	any      bool
	last     atomic.Pointer[shortcut]

	mu     sync.Mutex
	chosen uuid.UUID
}

// A shortcut is a route that is good until the cache changes or the connection ends.
type shortcut struct {
	route   remote.Route
	shared  *sharedCache
	changed <-chan struct{}
}

// A sharedCache serves every Service that has one template.
type sharedCache struct {
	*Cache
	used atomic.Bool
}

// Service returns the target for the one item that matches. Several matches are
// [ErrAmbiguous], unless [Service.Any] allows them.
func (c *Client) Service(template Template) *Service { return &Service{client: c, template: template} }

// Any returns a target for items that are interchangeable. It picks one at
// random, and moves to another when that one cannot be reached.
func (s *Service) Any() *Service { return &Service{client: s.client, template: s.template, any: true} }

// Item returns the item that calls go to, waiting for it as a call would.
func (s *Service) Item(ctx context.Context) (item Item, err error) {
	err = s.visit(ctx, func(_ *sharedCache, _ <-chan struct{}, candidate Item) error {
		item = candidate
		return nil
	})
	return item, err
}

// Try implements [remote.Target].
func (s *Service) Try(ctx context.Context, attempt func(remote.Route) error) error {
	if last := s.last.Load(); last != nil && last.usable() {
		if err := attempt(last.route); !errors.Is(err, remote.ErrUnreachable) {
			return err
		}
	}
	return s.visit(ctx, func(shared *sharedCache, changed <-chan struct{}, item Item) error {
		route, err := s.connect(ctx, shared.Cache, item)
		if err != nil {
			return err
		}
		s.choose(item.ID)
		s.last.Store(&shortcut{route, shared, changed})
		return attempt(route)
	})
}

func (c *shortcut) usable() bool {
	if !c.shared.used.Load() { // Callers on other processors need not share a write.
		c.shared.used.Store(true)
	}
	return !wake.IsClosed(c.changed) && !wake.IsClosed(c.route.Conn.Done()) && !wake.IsClosed(c.shared.stopped)
}

// visit runs use on candidates until it returns anything but ErrUnreachable, or time is up.
func (s *Service) visit(ctx context.Context, use func(*sharedCache, <-chan struct{}, Item) error) error {
	patience, cancel := context.WithTimeout(ctx, s.client.config.Timeout)
	defer cancel()
	// The first round runs even if ctx has ended, so that its error says what is missing.
	changed, err := s.visitOnce(ctx, patience, use)
	if changed == nil {
		return err
	}
	for attempt := range backoff.Attempts(patience, 20*time.Millisecond, 500*time.Millisecond) {
		if attempt.Wake, err = s.visitOnce(ctx, patience, use); attempt.Wake == nil {
			return err
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return err
}

// visitOnce tries the present candidates. If another round may help, changed closes when they change.
func (s *Service) visitOnce(ctx, patience context.Context, use func(*sharedCache, <-chan struct{}, Item) error) (changed <-chan struct{}, err error) {
	for {
		shared, err := s.client.share(s.template)
		if err != nil {
			return nil, err
		}
		if err := shared.Synced(patience); errors.Is(err, ErrNoRegistrar) {
			return nil, fault.Errorf(remote.ErrUnreachable, "%w", err)
		} else if err != nil {
			return nil, err
		}
		changed = shared.Changed()
		candidates, err := s.candidates(shared.Cache)
		for _, item := range candidates {
			if err = use(shared, changed, item); !errors.Is(err, remote.ErrUnreachable) {
				break
			}
		}
		if !errors.Is(err, remote.ErrUnreachable) {
			return nil, err
		}
		// A move is worth another look even if time is up, as a slow dial may have used it all.
		if !wake.IsClosed(changed) || patience.Err() != nil && (ctx.Err() != nil || !s.moved(shared.Cache, candidates)) {
			return changed, err
		}
	}
}

// moved reports whether one of items now has other endpoints.
func (s *Service) moved(cache *Cache, items []Item) bool {
	return slices.ContainsFunc(items, func(before Item) bool {
		after, ok := cache.Get(before.ID)
		return ok && !slices.Equal(before.Endpoints, after.Endpoints)
	})
}

// candidates returns the items to try, in order, or why there are none.
func (s *Service) candidates(cache *Cache) ([]Item, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.chosen != uuid.Nil && !s.any {
		if item, ok := cache.Get(s.chosen); ok {
			return []Item{item}, nil
		}
		return nil, noMatch("item %s no longer matches %v", s.chosen, s.template)
	}
	items := cache.Lookup(Template{})
	switch {
	case len(items) == 0:
		return nil, noMatch("no item matches %v", s.template)
	case len(items) > 1 && !s.any:
		return nil, ambiguous(s.template, items)
	}
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	first := max(slices.IndexFunc(items, func(it Item) bool { return it.ID == s.chosen }), 0)
	items[0], items[first] = items[first], items[0]
	s.chosen = items[0].ID
	return items, nil
}

func (s *Service) choose(id uuid.UUID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chosen = id
}

func noMatch(format string, args ...any) error {
	return fault.Errorf(remote.ErrUnreachable, "%w", fault.Errorf(ErrNoMatch, format, args...))
}

func ambiguous(template Template, items []Item) error {
	var names []string
	for _, it := range items[:min(len(items), maxNamed)] {
		names = append(names, fmt.Sprintf("%q (%s)", it.Name, it.ID))
	}
	if len(items) > maxNamed {
		names = append(names, "...")
	}
	return fault.Errorf(ErrAmbiguous, "%d items match %v: %s", len(items), template, strings.Join(names, ", "))
}

// connect is Route, but gives up on addresses that the item has left.
func (s *Service) connect(ctx context.Context, cache *Cache, item Item) (remote.Route, error) {
	dialling, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		_ = cache.await(dialling, func() bool { // either way the dial is over
			state, ok := cache.view.Get(item.ID)
			return !ok || !slices.Equal(state.Endpoints, item.Endpoints)
		})
		cancel()
	})
	return s.client.Route(dialling, item)
}

// share returns the cache for a template, starting it if there is none.
func (c *Client) share(template Template) (*sharedCache, error) {
	key := template.String()
	c.sharing.Lock()
	defer c.sharing.Unlock()
	if shared := c.shared[key]; shared != nil && shared.ctx.Err() == nil {
		shared.used.Store(true)
		return shared, nil
	}
	cache, err := c.NewCache(template)
	if err != nil {
		return nil, err
	}
	shared := &sharedCache{Cache: cache}
	c.shared[key] = shared
	return shared, c.spawn(func() { c.closeWhenIdle(key, shared) })
}

func (c *Client) closeWhenIdle(key string, shared *sharedCache) {
	defer shared.Close()
	for idle := false; !idle; {
		wake.Within(shared.ctx, sharedIdleTime, nil)
		// A stale cache cannot be rebuilt, and may be all that still knows the way.
		c.sharing.Lock()
		idle = shared.ctx.Err() != nil || !shared.used.Swap(false) && (!shared.Stale() || shared.Len() == 0)
		if idle && c.shared[key] == shared {
			delete(c.shared, key)
		}
		c.sharing.Unlock()
	}
}
