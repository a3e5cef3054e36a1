package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// answerTime is how long a member has to give its status.
	answerTime = time.Second
	// stopTime is how long a member may take to hand over its lead and stop.
	stopTime = 5 * time.Second
	// retryPause is the wait before lookup is asked again.
	retryPause = 50 * time.Millisecond
)

// All returns the status of every store in lookup, in order of name, and the
// spares for each. A store whose members do not answer is there too, and so is
// one of which only spares are left.
func All(ctx context.Context, lookups *lookup.Client) ([]Status, error) {
	around, err := lookAround(ctx, lookups)
	if err != nil {
		return nil, err
	}
	var all []Status
	for listings := memberitem.Current(around.members); len(listings) > 0; {
		id := listings[0].Store
		members := slices.DeleteFunc(slices.Clone(listings), func(l memberitem.Listing) bool { return l.Store != id })
		listings = slices.DeleteFunc(listings, func(l memberitem.Listing) bool { return l.Store == id })
		status, _, err := ask(ctx, lookups, members)
		if err != nil {
			return nil, err
		}
		all = append(all, around.complete(status))
	}
	for _, l := range around.spares {
		if !slices.ContainsFunc(all, func(s Status) bool { return s.Name == l.Name }) {
			all = append(all, around.complete(Status{Name: l.Name, ID: l.Store}))
		}
	}
	slices.SortStableFunc(all, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// surroundings are the items of every store.
type surroundings struct{ members, spares, retired []memberitem.Listing }

func lookAround(ctx context.Context, lookups *lookup.Client) (s surroundings, err error) {
	if s.members, err = list(ctx, lookups, memberitem.Type); err != nil {
		return s, err
	}
	s.members = withoutLeftovers(ctx, lookups, s.members)
	if s.spares, err = list(ctx, lookups, memberitem.SpareType); err != nil {
		return s, err
	}
	s.retired, err = list(ctx, lookups, memberitem.RetiredType)
	return s, err
}

// withoutLeftovers drops the leaders of earlier epochs that do not answer. A registrar
// that was down when one stopped lists it until its lease ends.
func withoutLeftovers(ctx context.Context, lookups *lookup.Client, members []memberitem.Listing) []memberitem.Listing {
	return slices.DeleteFunc(slices.Clone(members), func(l memberitem.Listing) bool {
		if !l.Leader || !slices.ContainsFunc(members, func(later memberitem.Listing) bool { return later.Supersedes(l.Member) }) {
			return false
		}
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		_, err := Call[Status](ctx, lookups, l, MethodStatus, nil)
		return err != nil && !errors.Is(err, remote.ErrDenied)
	})
}

// complete adds to a store's status what only lookup knows.
func (s surroundings) complete(status Status) Status {
	for _, l := range named(s.retired, status.Name) {
		status.Retired = append(status.Retired, retiredOf(l))
	}
	status.Problems = Problems(status.Name, s.members, s.retired)
	return withSpares(status, s.spares)
}

func withSpares(status Status, spares []memberitem.Listing) Status {
	for _, l := range named(spares, status.Name) {
		m := Member{ID: l.ID, Host: l.Host, Addr: l.Addr(), Role: Spare, Reachable: true, Problem: l.Problem}
		if l.Problem != "" {
			m.Role = Stopped
		}
		status.Members = append(status.Members, m)
	}
	return status
}

func list(ctx context.Context, lookups *lookup.Client, serviceType string) ([]memberitem.Listing, error) {
	items, err := lookups.Lookup(ctx, lookup.Type(serviceType))
	return memberitem.Listings(items), err
}

// ask has every member of a store give its status, and merges the answers. It
// also returns the leader, if the store is available.
func ask(ctx context.Context, lookups *lookup.Client, members []memberitem.Listing) (status Status, leader memberitem.Listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answers, errs := make([]Status, len(members)), make([]error, len(members))
	var calls sync.WaitGroup
	for i, l := range members {
		calls.Go(func() { answers[i], errs[i] = Call[Status](ctx, lookups, l, MethodStatus, nil) })
	}
	calls.Wait()

	first := members[0]
	status = Status{Name: first.Name, ID: first.Store, Epoch: first.Epoch, Provisional: first.Provisional}
	own := map[uuid.UUID]Member{} // what those that answered say of themselves
	for i, answer := range answers {
		if errors.Is(errs[i], remote.ErrDenied) {
			return status, leader, errs[i]
		}
		if errs[i] != nil {
			continue
		}
		own[members[i].ID], _ = answer.Member(members[i].ID)
		if !status.Available && (answer.Available || len(status.Members) == 0) {
			status, leader = answer, members[i]
			status.Version = max(status.Version, 1) // which says nothing
		}
	}
	if len(status.Members) == 0 {
		for _, l := range members {
			status.Members = append(status.Members, Member{ID: l.ID, Host: l.Host, Addr: l.Addr(), Role: Follower})
		}
	}
	for i := range status.Members {
		m := &status.Members[i]
		self, answered := own[m.ID]
		m.Problem = self.Problem
		m.noteVersion(self, answered, status.Version)
		if !status.Available {
			m.Reachable = answered
		}
	}
	return status, leader, nil
}

// A Store is the one that a name or an ID means.
type Store struct {
	Client *lookup.Client
	Name   string
}

// A view is a store at one moment.
type view struct {
	Status
	listings []memberitem.Listing
	leader   memberitem.Listing // only if Available
}

// look finds the store. It waits for it, and for a leader, for the client's
// timeout at most, and then returns the store as it is.
func (s Store) look(ctx context.Context) (v view, err error) {
	for deadline := time.Now().Add(s.Client.Timeout()); ; {
		listings, err := list(ctx, s.Client, memberitem.Type)
		if err == nil {
			v.listings, err = Members(listings, s.Name)
		}
		if err == nil && len(v.listings) > 0 {
			v.Status, v.leader, err = ask(ctx, s.Client, v.listings)
		}
		switch late := !time.Now().Before(deadline); {
		case err != nil, v.Available, late && len(v.listings) > 0:
			return v, err
		case late:
			return v, s.absent(ctx)
		}
		if err := wake.After(ctx, retryPause); err != nil {
			return v, err
		}
	}
}

// absent explains a store that has no member in lookup.
func (s Store) absent(ctx context.Context) error {
	around, _ := lookAround(ctx, s.Client) // It only adds to the message.
	status := around.complete(Status{Name: s.Name})
	if len(status.Members) == 0 {
		return fault.Errorf(remote.ErrUnreachable, "no store %q is in lookup; start one with 'djinn serve%s'", s.Name, memberitem.StoreFlag(s.Name))
	}
	text := status.Outage().String()
	for _, p := range status.Problems {
		text += ". Also, " + p.String()
	}
	return fault.Errorf(remote.ErrUnreachable, "%s", text)
}

// Ask calls a method of the store's leader.
func Ask[R any](ctx context.Context, s Store, method string) (result R, err error) {
	v, err := s.lookAvailable(ctx)
	if err != nil {
		return result, err
	}
	return Call[R](ctx, s.Client, v.leader, method, nil)
}

// lookAvailable is look for work that needs a leader.
func (s Store) lookAvailable(ctx context.Context) (view, error) {
	v, err := s.look(ctx)
	if err == nil {
		err = v.Err()
	}
	return v, err
}

// Err says that the store is not available, or is nil.
func (s Status) Err() error {
	if s.Available {
		return nil
	}
	return fault.Errorf(remote.ErrUnreachable,
		"store %q has no leader: a majority of its members is out of reach; if they are lost for good, see 'djinn cluster recover --help'", s.Name)
}

// Status describes the store and its spares, even if it has no leader.
func (s Store) Status(ctx context.Context) (Status, error) {
	v, err := s.look(ctx)
	if err != nil {
		return Status{}, err
	}
	around, err := lookAround(ctx, s.Client)
	return around.complete(v.Status), err
}
