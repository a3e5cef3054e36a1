package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// Moved counts the tuples of a move.
type Moved struct {
	Tuples int `json:"moved"`
	// Before counts those that an earlier run had moved.
	Before int `json:"moved_before"`
}

// RetireOptions say what to do with a retired store's contents, beside keeping them.
type RetireOptions struct {
	// Move writes its tuples to the store that stays, unless that has had them.
	Move bool
	// Backup, if not nil, is given a function that writes a backup of it.
	Backup func(write func(io.Writer) error) error
}

// A Retirement is the result of [Store.Retire].
type Retirement struct {
	// Retired is the copy that knows most.
	Retired Retired `json:"retired"`
	// Successor is the store that stays.
	Successor uuid.UUID `json:"successor"`
	Moved
}

// A census is what lookup shows of the stores of one name.
type census struct {
	// stores has the likeliest leader of each established store, the oldest first.
	stores           []memberitem.Listing
	members, retired []memberitem.Listing
}

func (s Store) census(ctx context.Context) (c census, err error) {
	if c.members, err = list(ctx, s.Client, memberitem.Type); err != nil {
		return c, err
	}
	c.retired, err = list(ctx, s.Client, memberitem.RetiredType)
	name := s.Name
	if chosen, _ := memberitem.Choose(c.members, s.Name); len(chosen) > 0 {
		name = chosen[0].Name
	}
	c.members, c.retired = named(c.members, name), named(c.retired, name)
	c.stores = memberitem.Rivals(c.members, memberitem.Member{Name: name})
	return c, err
}

func sameEpoch(a, b memberitem.Listing) bool { return a.Store == b.Store && a.Epoch == b.Epoch }

func inEpochOf(listings []memberitem.Listing, l memberitem.Listing) []memberitem.Listing {
	return slices.DeleteFunc(slices.Clone(listings), func(other memberitem.Listing) bool { return !sameEpoch(l, other) })
}

// pick finds a member of the epoch that a user means by a server or by the start of a store's ID.
func (c census) pick(word string) (memberitem.Listing, error) {
	var found []memberitem.Listing
	var all []Member
	sole := false
	for i, l := range slices.Concat(c.retired, c.members) {
		m := Member{ID: l.ID, Host: l.Host, Addr: l.Addr()}
		all = append(all, m)
		switch meant := word != "" && (m.is(word) || len(word) >= 4 && strings.HasPrefix(l.Store.String(), strings.ToLower(word))); {
		case !meant || len(inEpochOf(found, l)) > 0:
		case i >= len(c.retired) && (l.Provisional || len(c.stores) == 1 && sameEpoch(l, c.stores[0])):
			sole = true
		default:
			found = append(found, l)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		var meant []Member
		for _, l := range found {
			meant = append(meant, Member{ID: l.ID, Host: l.Host, Addr: l.Addr()})
		}
		return memberitem.Listing{}, fault.Errorf(lookup.ErrAmbiguous, "%q means several stores; give an ID: %s", word, describe(meant))
	case sole:
		return memberitem.Listing{}, fault.Invalidf("%q keeps the only store of its name, which cannot be retired; 'djinn cluster remove' takes a member out", word)
	}
	return memberitem.Listing{}, fault.Errorf(lookup.ErrNoMatch, "no store or server is called %q; there are: %s", word, describe(all))
}

// successor finds the store that stays when old goes. If there are several, nameOrID must be its ID.
func (c census) successor(old memberitem.Listing, nameOrID string) (memberitem.Listing, error) {
	others := slices.DeleteFunc(slices.Clone(c.stores), func(l memberitem.Listing) bool { return sameEpoch(l, old) })
	if len(others) > 1 {
		others = slices.DeleteFunc(others, func(l memberitem.Listing) bool { return !l.Is(nameOrID) })
		if len(others) != 1 {
			return old, fault.Invalidf("several other stores are called %q; give the ID of the one that stays with --store", old.Name)
		}
	}
	if len(others) == 0 {
		return old, fault.Errorf(remote.ErrUnreachable, "no other store called %q is running; start the one that stays", old.Name)
	}
	return others[0], nil
}

// Retire stops a store for good in favour of the other of its name, and keeps its
// data. The store is named by one of its servers, as for Add, or by the start of
// its ID, and may have stopped already. Retire can be repeated after any failure.
func (s Store) Retire(ctx context.Context, word string, options RetireOptions) (result Retirement, err error) {
	c, err := s.census(ctx)
	if err != nil {
		return result, err
	}
	old, err := c.pick(word)
	if err != nil {
		return result, err
	}
	next, err := c.successor(old, s.Name)
	note := memberitem.Retirement{Successor: next.Store, SuccessorEpoch: next.Epoch, SuccessorHost: next.Host}
	running := inEpochOf(c.members, old)
	if len(running) == 0 && !options.Move && err != nil {
		note, err = old.Retirement(), nil // What has stopped can be saved even if its successor is lost.
	} else if err == nil {
		_, err = Store{s.Client, next.Store.String()}.lookAvailable(ctx)
	}
	if err != nil {
		return result, err
	}
	copies, err := s.stop(ctx, old, running, note)
	if err != nil {
		return result, err
	}
	best, err := s.latest(ctx, copies)
	if err == nil && options.Backup != nil {
		err = options.Backup(func(w io.Writer) error { return s.download(ctx, best, w) })
	}
	if err == nil && options.Move {
		if result.Moved, err = Call[Moved](ctx, s.Client, best, MethodMove, Subject{note.Successor}); err != nil {
			err = fmt.Errorf("the store is retired, but not all its tuples are moved; the same command goes on from here: %w", err)
		}
	}
	note.Settled = true
	for _, l := range copies {
		if err == nil {
			_, err = Call[struct{}](ctx, s.Client, l, MethodRetire, note)
		}
	}
	result.Retired, result.Successor = retiredOf(best), note.Successor
	result.Retired.Settled = err == nil
	return result, err
}

// stop retires the running members of old's epoch, and returns the copies of its
// data. A member that is out of reach stops when it sees another's retired data.
func (s Store) stop(ctx context.Context, old memberitem.Listing, running []memberitem.Listing, note memberitem.Retirement) ([]memberitem.Listing, error) {
	var failure error
	var reached []uuid.UUID
	for _, l := range running {
		limited, cancel := context.WithTimeout(ctx, s.Client.Timeout()+stopTime)
		_, err := Call[struct{}](limited, s.Client, l, MethodRetire, note)
		cancel()
		switch {
		case errors.Is(err, remote.ErrDenied):
			return nil, err
		case errors.Is(err, remote.ErrNoMethod):
			return nil, fault.Invalidf("the server on %s runs an older Djinn; upgrade it, and run this again", where(l))
		case err != nil:
			failure = fmt.Errorf("stopping the member on %s: %w", where(l), err)
		default:
			reached = append(reached, l.ID)
		}
	}
	// One that failed may be stopping by itself, having seen the first.
	for deadline := time.Now().Add(s.Client.Timeout()); ; {
		retired, err := list(ctx, s.Client, memberitem.RetiredType)
		copies := inEpochOf(retired, old)
		switch late := time.Now().After(deadline); {
		case err != nil:
			return nil, err
		case len(copies) > 0 && (len(copies) >= len(running) || late && len(copies) >= len(reached)):
			return copies, nil
		case late:
			return nil, errors.Join(fault.Errorf(remote.ErrUnreachable, "the retired store's data is not in lookup; run this again"), failure)
		}
		if err := wake.After(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

// latest returns the copy with the longest log.
func (s Store) latest(ctx context.Context, copies []memberitem.Listing) (best memberitem.Listing, err error) {
	if len(copies) == 1 {
		return copies[0], nil
	}
	var most uint64
	for _, l := range copies {
		progress, err := Call[uint64](ctx, s.Client, l, MethodProgress, nil)
		if err != nil {
			return l, fmt.Errorf("reading the retired data on %s: %w", where(l), err)
		}
		if progress >= most {
			best, most = l, progress
		}
	}
	return best, nil
}
