package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// wantsPause lets a burst of changes reach a router as one.
	wantsPause = 10 * time.Millisecond
	// wantsSize is roughly the most bytes in one element of the stream.
	wantsSize = 1 << 20
)

// wants streams to a router what the LAN subscribes to, whenever that changes.
func (d *Daemon) wants(ctx context.Context, router uint64, send func(wire.Wants) error) error {
	if err := secure.Allow(ctx, secure.Admin, routeJob); err != nil {
		return err
	}
	var sent []wire.Want
	for first := true; ; first = false {
		d.mu.Lock()
		wants, changed := d.allWants(router), d.changed.Next()
		d.mu.Unlock()
		slices.SortFunc(wants, compareWants)
		wants = slices.CompactFunc(wants, func(a, b wire.Want) bool { return compareWants(a, b) == 0 })
		if first || slices.CompareFunc(wants, sent, compareWants) != 0 {
			if err := sendWants(wants, send); err != nil {
				return err
			}
			sent = wants
		}
		select {
		case <-changed:
			time.Sleep(wantsPause)
		case <-d.draining:
			return errClosing
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func sendWants(wants []wire.Want, send func(wire.Wants) error) error {
	for {
		n, size := 0, 0
		for ; n < len(wants) && size < wantsSize; n++ {
			size += sizeOfWant(wants[n])
		}
		part := wire.Wants{Wants: wants[:n], More: n < len(wants)}
		if err := send(part); err != nil || !part.More {
			return err
		}
		wants = wants[n:]
	}
}

func sizeOfWant(w wire.Want) int { return len(w.Pattern) + 9*len(w.Via) + 32 }

// allWants lists the LAN's wants with this daemon and the router added to their
// paths. It leaves out inboxes, and what came by that router.
func (d *Daemon) allWants(router uint64) []wire.Want {
	var wants []wire.Want
	add := func(s *subscription) {
		for _, w := range s.exportedWants() {
			if !subject.IsInbox(w.Pattern) && !slices.Contains(w.Via, router) && len(w.Via)+2 <= wire.MaxVia {
				w.Via = append(slices.Clip(w.Via), d.run, router)
				wants = append(wants, w)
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
	return wants
}

// exportedWants returns the subscription's wants, all marked as away if its holder is.
func (s *subscription) exportedWants() []wire.Want {
	if s.isPresent() {
		return s.wants
	}
	wants := slices.Clone(s.wants)
	for i := range wants {
		wants[i].Away = true
	}
	return wants
}

func compareWants(a, b wire.Want) int {
	if order := cmp.Or(cmp.Compare(a.Pattern, b.Pattern), slices.Compare(a.Via, b.Via)); order != 0 || a.Away == b.Away {
		return order
	}
	if a.Away {
		return 1
	}
	return -1
}
