package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// removeAttempts allows for a leader that hands over before it can be removed.
const removeAttempts = 5

// Add makes a member of a spare, and waits until it has caught up and votes.
// The server is named by its host, its address or the start of its ID. One that
// is a member already is only waited for.
func (s Store) Add(ctx context.Context, server string) (Member, error) {
	v, err := s.lookAvailable(ctx)
	if err != nil {
		return Member{}, err
	}
	spares, err := list(ctx, s.Client, memberitem.SpareType)
	if err != nil {
		return Member{}, err
	}
	// A spare goes first, since it may replace a lost member on the same host.
	m, err := Pick(withSpares(Status{Name: v.Name}, spares).Members, server)
	if errors.Is(err, lookup.ErrNoMatch) {
		m, err = Pick(withSpares(v.Status, spares).Members, server)
	}
	if err != nil {
		return m, err
	}
	if spare, ok := find(spares, m.ID); ok {
		joined, err := Call[Subject](ctx, s.Client, spare, MethodJoin, Subject{v.ID})
		if err != nil {
			return m, err
		}
		m.ID = joined.ID
	}
	return Store{s.Client, v.ID.String()}.awaitVote(ctx, m.ID)
}

func (s Store) awaitVote(ctx context.Context, id uuid.UUID) (Member, error) {
	for {
		v, err := s.lookAvailable(ctx)
		if err != nil {
			return Member{}, err
		}
		m, isMember := v.Member(id)
		if _, listed := find(v.listings, id); !listed && !m.Reachable {
			return m, fault.Errorf(remote.ErrUnreachable, "member %s is out of reach", id)
		}
		if m.Problem != "" {
			return m, fmt.Errorf("member %s: %s", id, m.Problem)
		}
		if isMember && m.Role != Joining {
			return m, nil
		}
		if err := wake.After(ctx, retryPause); err != nil {
			return m, err
		}
	}
}

func find(listings []memberitem.Listing, id uuid.UUID) (memberitem.Listing, bool) {
	if i := slices.IndexFunc(listings, func(l memberitem.Listing) bool { return l.ID == id }); i >= 0 {
		return listings[i], true
	}
	return memberitem.Listing{}, false
}

// Remove takes a member, named as for Add, out of the store. It need not be running.
func (s Store) Remove(ctx context.Context, member string) (Member, error) {
	v, err := s.lookAvailable(ctx)
	if err != nil {
		return Member{}, err
	}
	m, err := Pick(v.Members, member)
	for attempt := 1; err == nil; attempt++ {
		_, err = Call[struct{}](ctx, s.Client, v.leader, MethodRemove, Subject{m.ID})
		if attempt == removeAttempts || !errors.Is(err, wire.ErrNotLeader) && !errors.Is(err, remote.ErrOutcomeUnknown) {
			break
		}
		v, err = s.lookAvailable(ctx)
	}
	if l, listed := find(v.listings, m.ID); err == nil && listed && m.Reachable {
		s.awaitSpare(ctx, l)
	}
	return m, err
}

// awaitSpare gives a member that was removed time to notice. Then it can be added
// again at once, and does not take a restore that follows for the end of its store.
func (s Store) awaitSpare(ctx context.Context, removed memberitem.Listing) {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	server, _ := lookup.Attribute[lookup.HostedBy](removed.Item)
	for wake.After(ctx, retryPause) == nil {
		if spares, _ := s.Client.Lookup(ctx, lookup.Type(memberitem.SpareType).Having(tuple.Like(server))); len(spares) > 0 {
			return
		}
	}
}

// Recover makes a surviving member, named as for Add, the only one of a store
// that has lost its majority. It starts a new epoch.
func (s Store) Recover(ctx context.Context, member string) (Status, error) {
	v, err := s.look(ctx)
	if err != nil {
		return Status{}, err
	}
	if v.Available {
		return Status{}, fault.Invalidf("store %q has a leader and needs no recovery; 'djinn cluster remove' drops a lost member", v.Name)
	}
	m, err := Pick(v.Members, member)
	if err != nil {
		return Status{}, err
	}
	survivor, listed := find(v.listings, m.ID)
	if !listed || !m.Reachable {
		return Status{}, fault.Errorf(remote.ErrUnreachable, "member %s on %s is out of reach; name one that survives", m.ID, m.Host)
	}
	return Call[Status](ctx, s.Client, survivor, MethodRecover, nil)
}
