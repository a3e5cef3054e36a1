package api

import (
	"context"
	"errors"
	"time"

	"github.com/djinn/djinn/space"
)

// quietWait is how long a session's wait lasts before the store's absence is suspected.
const quietWait = time.Second

// mentionMissingStore logs why a session's wait cannot end, if no store is in reach: a program
// that waits for ever would otherwise stand still without a word. A session checks once.
func (r *Request) mentionMissingStore(ctx context.Context) (stop func()) {
	if r.session == nil || r.session.storeChecked.Load() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	checked := make(chan struct{})
	timer := time.AfterFunc(quietWait, func() {
		defer close(checked)
		if r.session.storeChecked.Swap(true) {
			return
		}
		switch _, err := r.store.Spaces(ctx); {
		case ctx.Err() != nil:
			r.session.storeChecked.Store(false)
		case errors.Is(err, space.ErrNoStore):
			r.node.Logger().Warn("waiting for a store, which djinn serve provides", "err", err)
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-checked
		}
	}
}
