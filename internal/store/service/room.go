package service

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// methodRoom returns the bytes that a member would let its store hold.
	methodRoom = "store/room"
	// roomEvery is how often the leader asks, if the members do not change.
	roomEvery = 5 * time.Second
)

func (s *Service) room(context.Context, struct{}) (int64, error) { return s.limits.Bytes, nil }

// fitSmallestMember keeps the cap that this leader logs within what each listed
// member has room for, since every member holds the whole store.
func (s *Service) fitSmallestMember(ctx context.Context) {
	members, err := s.lookup.NewCache(lookup.Type(memberitem.Type))
	if err != nil {
		return // The server is closing.
	}
	defer members.Close()
	for ctx.Err() == nil {
		round, end := context.WithTimeout(ctx, roomEvery)
		changed, least := members.Changed(), s.limits.Bytes
		for _, member := range memberitem.Listings(members.Lookup(lookup.Template{})) {
			if member.Store != s.log.Identity().ID {
				continue
			}
			// A member that is too old to say, or out of reach, has no voice.
			if bytes, err := s.askRoom(round, member.Item); err == nil && bytes > 0 {
				least = min(least, bytes)
			}
		}
		s.maxBytes.Store(least)
		_ = wake.On(round, changed) // The loop checks ctx.
		end()
	}
}

func (s *Service) askRoom(ctx context.Context, member lookup.Item) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	route, err := s.lookup.Route(ctx, member)
	if err != nil {
		return 0, err
	}
	return remote.Call[int64](ctx, route, methodRoom, struct{}{}, remote.Idempotent)
}
