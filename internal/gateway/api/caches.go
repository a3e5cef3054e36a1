package api

import (
	"context"
	"iter"
	"sync"

	"github.com/djinn/djinn/lookup"
)

// sharedCaches lets the watches of one query share a cache, and so its items and its history.
type sharedCaches struct {
	lookups *lookup.Client

	mu      sync.Mutex
	byQuery map[string]*sharedCache
}

type sharedCache struct {
	*lookup.Cache
	watches int
}

// watch is [lookup.Client.Watch]. Query must be the same only for the same template.
func (s *sharedCaches) watch(ctx context.Context, query string, template lookup.Template) iter.Seq2[lookup.Event, error] {
	return func(yield func(lookup.Event, error) bool) {
		cache, err := s.acquire(query, template)
		if err != nil {
			yield(lookup.Event{}, err)
			return
		}
		defer s.release(query, cache)
		cache.Watch(ctx)(yield)
	}
}

func (s *sharedCaches) acquire(query string, template lookup.Template) (*sharedCache, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byQuery[query] == nil {
		cache, err := s.lookups.NewCache(template)
		if err != nil {
			return nil, err
		}
		s.byQuery[query] = &sharedCache{Cache: cache}
	}
	s.byQuery[query].watches++
	return s.byQuery[query], nil
}

func (s *sharedCaches) release(query string, cache *sharedCache) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cache.watches--; cache.watches == 0 {
		delete(s.byQuery, query)
		cache.Close()
	}
}
