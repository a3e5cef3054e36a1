package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
)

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
	items, lost, saidGoodbye := slices.Collect(maps.Values(w.items)), slices.Collect(maps.Values(w.lost)), w.saidGoodbye
	if w.stale {
		in.doubts = append(in.doubts, "no server is in reach, so the services that were known stay until one returns or peers answer")
	}
	w.mu.Unlock()
	items = append(items, in.keepHidden(w, lost)...)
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

// keepHidden returns those of w's lost items that the ACL hides, and has w forget the others.
func (in *inputs) keepHidden(w *watch, lost []lookup.Item) []lookup.Item {
	wasHidden := w.hidden
	w.hidden = map[string]bool{}
	return slices.DeleteFunc(lost, func(item lookup.Item) bool {
		types := strings.Join(item.Types, ",")
		if _, asked := w.hidden[types]; !asked {
			err := in.source.ConfirmNone(in.ctx, only(item))
			if w.hidden[types] = errors.Is(err, fault.ErrDenied) || errors.Is(err, ErrNoServer) && wasHidden[types]; w.hidden[types] {
				in.doubts = append(in.doubts, fmt.Sprintf("the ACL no longer allows looking up %s, so the last ones stay", types))
			}
		}
		if !w.hidden[types] {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.lost, item.ID)
		}
		return !w.hidden[types]
	})
}

// only returns a template for one item, which the ACL covers if it lets that item be seen.
func only(item lookup.Item) lookup.Template { return lookup.Type(item.Types...).WithID(item.ID) }
