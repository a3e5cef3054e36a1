package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// interestsPause lets a burst of changes reach a router as one.
	interestsPause = 10 * time.Millisecond
	// interestSetSize is roughly the most bytes in one element of the stream.
	interestSetSize = 1 << 20
)

// streamInterests streams to a router what the LAN subscribes to, whenever that changes.
func (d *Daemon) streamInterests(ctx context.Context, router uint64, send func(wire.InterestSet) error) error {
	if err := secure.Allow(ctx, secure.Admin, routeJob); err != nil {
		return err
	}
	var sent []wire.Interest
	for first := true; ; first = false {
		d.mu.Lock()
		interests, changed := d.allInterests(router), d.changed.Next()
		d.mu.Unlock()
		slices.SortFunc(interests, compareInterests)
		interests = slices.CompactFunc(interests, func(a, b wire.Interest) bool { return compareInterests(a, b) == 0 })
		if first || slices.CompareFunc(interests, sent, compareInterests) != 0 {
			if err := sendInterests(interests, send); err != nil {
				return err
			}
			sent = interests
		}
		if _, err := wake.ReceiveWhile(ctx, d.accepting, changed); err != nil {
			return err
		}
		time.Sleep(interestsPause)
	}
}

func sendInterests(interests []wire.Interest, send func(wire.InterestSet) error) error {
	for {
		n, size := 0, 0
		for ; n < len(interests) && size < interestSetSize; n++ {
			size += sizeOfInterest(interests[n])
		}
		part := wire.InterestSet{Interests: interests[:n], More: n < len(interests)}
		if err := send(part); err != nil || !part.More {
			return err
		}
		interests = interests[n:]
	}
}

func sizeOfInterest(w wire.Interest) int { return len(w.Pattern) + 9*len(w.Via) + 32 }

// allInterests lists the LAN's interests with this daemon and the router added to their
// paths. It leaves out inboxes, and what came by that router.
func (d *Daemon) allInterests(router uint64) []wire.Interest {
	var interests []wire.Interest
	add := func(s *subscription) {
		for _, w := range s.exportedInterests() {
			if !subject.IsInbox(w.Pattern) && !slices.Contains(w.Via, router) && len(w.Via)+2 <= wire.MaxVia {
				w.Via = append(slices.Clip(w.Via), d.run, router)
				interests = append(interests, w)
			}
		}
	}
	for _, s := range d.subscriptions {
		add(s)
	}
	for _, f := range d.followers {
		for _, s := range f.subscriptions {
			add(s)
		}
	}
	return interests
}

// exportedInterests returns the subscription's interests, all marked as away if its holder is.
func (s *subscription) exportedInterests() []wire.Interest {
	if s.isPresent() {
		return s.interests
	}
	interests := slices.Clone(s.interests)
	for i := range interests {
		interests[i].Away = true
	}
	return interests
}

func compareInterests(a, b wire.Interest) int {
	if order := cmp.Or(cmp.Compare(a.Pattern, b.Pattern), slices.Compare(a.Via, b.Via)); order != 0 || a.Away == b.Away {
		return order
	}
	if a.Away {
		return 1
	}
	return -1
}
