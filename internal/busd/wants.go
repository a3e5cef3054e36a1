package busd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/buswire"
	"github.com/djinn/djinn/internal/subject"
)

const (
	// wantsPause lets a burst of changes reach a router as one.
	wantsPause = 10 * time.Millisecond
	// wantsSize is roughly the most bytes in one element of the stream.
	wantsSize = 1 << 20
)

// wants streams to a router what the LAN subscribes to, whenever that changes.
func (d *Daemon) wants(ctx context.Context, router uint64, send func(buswire.Wants) error) error {
	if err := secure.Allow(ctx, secure.Admin, routeJob); err != nil {
		return err
	}
	var sent []buswire.Want
	for first := true; ; first = false {
		d.mu.Lock()
		wants, changed := d.allWants(router), d.nextChange()
		d.mu.Unlock()
		slices.SortFunc(wants, compareWants)
		wants = slices.CompactFunc(wants, func(a, b buswire.Want) bool { return compareWants(a, b) == 0 })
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

func sendWants(wants []buswire.Want, send func(buswire.Wants) error) error {
	for {
		n, size := 0, 0
		for ; n < len(wants) && size < wantsSize; n++ {
			size += sizeOfWant(wants[n])
		}
		part := buswire.Wants{Wants: wants[:n], More: n < len(wants)}
		if err := send(part); err != nil || !part.More {
			return err
		}
		wants = wants[n:]
	}
}

func sizeOfWant(w buswire.Want) int { return len(w.Pattern) + 9*len(w.Via) + 32 }

// allWants lists the LAN's wants with this daemon and the router added to their
// paths. It leaves out inboxes, and what came by that router.
func (d *Daemon) allWants(router uint64) []buswire.Want {
	var wants []buswire.Want
	add := func(s *subscription) {
		for _, w := range s.exportedWants() {
			if !subject.IsInbox(w.Pattern) && !slices.Contains(w.Via, router) && len(w.Via)+2 <= buswire.MaxVia {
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
func (s *subscription) exportedWants() []buswire.Want {
	if s.isPresent() {
		return s.wants
	}
	wants := slices.Clone(s.wants)
	for i := range wants {
		wants[i].Away = true
	}
	return wants
}

func compareWants(a, b buswire.Want) int {
	if order := cmp.Or(cmp.Compare(a.Pattern, b.Pattern), slices.Compare(a.Via, b.Via)); order != 0 || a.Away == b.Away {
		return order
	}
	if a.Away {
		return 1
	}
	return -1
}
