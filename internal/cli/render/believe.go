package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
)

// reconnectTime is how long a server gets to be in reach again. It disconnects whoever loses a rule of its ACL.
const reconnectTime = 3 * time.Second

// A lostItem vanished with no word of a departure, as it does when the ACL comes to hide it.
type lostItem struct {
	lookup.Item
	at time.Time
}

// heldByServer reports whether item is one that a server withdraws when it stops: its own, or one from Bonjour.
func heldByServer(item lookup.Item) bool {
	_, hosted := lookup.Attribute[lookup.HostedBy](item)
	_, bridged := item.Field("Origin.bridge")
	return hosted || bridged
}

// believe takes over the present matches, with those that the ACL has come to hide, in a steady order. If there
// are none and an outage or the ACL could be why, it keeps the last ones, or fails if it has had none.
func (in *inputs) believe(w *watch, template lookup.Template) error {
	w.mu.Lock()
	items, lost := slices.Collect(maps.Values(w.items)), slices.Collect(maps.Values(w.lost))
	stale, saidGoodbye := w.stale, w.saidGoodbye
	w.mu.Unlock()
	if stale {
		in.doubts = append(in.doubts, "no server is in reach, so the services that were known stay until one returns or peers answer")
	}
	items = append(items, in.keepLost(w, template, lost, stale)...)
	slices.SortFunc(items, Order)

	switch {
	case len(items) > 0:
	case !w.known:
		err := in.source.ConfirmNone(in.ctx, template)
		if errors.Is(err, fault.ErrDenied) {
			return err
		}
		if err != nil && !in.allowEmpty && !in.nothingToLose && !saidGoodbye {
			return fault.Errorf(errWaiting, "nothing matches %s so far, but %w", template, err)
		}
	case len(w.believed) > 0 && !saidGoodbye && !in.allowEmpty:
		err := in.source.ConfirmNone(in.ctx, template)
		if errors.Is(err, fault.ErrDenied) { // The lookup is wider than the ACL, but what it has found need not be.
			err = in.source.ConfirmNone(in.ctx, only(w.believed[0]).And(template.Conditions()...))
		}
		if err != nil {
			in.doubts = append(in.doubts, fmt.Sprintf("nothing matches %s any more, but %v, so the last matches stay", template, err))
			return nil
		}
	}
	w.believed, w.known = items, true
	return nil
}

// keepLost returns those of w's lost items that may yet be there, and has w forget the others. The watch
// and a server's word are not in step: after a change of the ACL either can come first.
func (in *inputs) keepLost(w *watch, template lookup.Template, lost []lostItem, stale bool) (kept []lookup.Item) {
	wasHidden, doubts := w.hidden, map[string]error{}
	w.hidden = map[string]bool{}
	for _, item := range lost {
		types := strings.Join(item.Types, ",")
		if doubts[types] == nil {
			doubts[types] = in.source.ConfirmNone(in.ctx, only(item.Item).And(template.Conditions()...))
		}
		doubt := doubts[types]
		serverExpected := wasHidden[types] || stale || !in.allowEmpty && time.Since(item.at) < reconnectTime
		if doubt == nil || errors.Is(doubt, ErrNoServer) && !serverExpected {
			w.mu.Lock()
			delete(w.lost, item.ID)
			w.mu.Unlock()
			continue
		}
		kept, w.hidden[types] = append(kept, item.Item), wasHidden[types] || errors.Is(doubt, fault.ErrDenied)
		if w.hidden[types] {
			in.doubts = append(in.doubts, fmt.Sprintf("the ACL no longer allows looking up %s, so the last ones stay", types))
		} else {
			in.doubts = append(in.doubts, fmt.Sprintf("some matches of %s have vanished, but %v, so they stay for now", template, doubt))
		}
	}
	return kept
}

// only returns a template for one item, which the ACL covers if it lets that item be seen.
func only(item lookup.Item) lookup.Template { return lookup.Type(item.Types...).WithID(item.ID) }
