package lookupcmd

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/lookup/peer"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// A holder keeps one service registered, for as long as its check passes.
type holder struct {
	out  *cli.Output
	node *djinn.Node
	// fail is told if the service can no longer be held.
	fail func(error)

	stop    context.CancelFunc
	running sync.WaitGroup

	mu           sync.Mutex
	service      service
	registration *lookup.Registration // nil while the check fails
	unfollow     context.CancelFunc
}

// holdingNode is Node for a command that holds items, which needs no server if it can be a peer.
func (c Commands) holdingNode(ctx context.Context) (*djinn.Node, error) {
	node, err := c.Node(ctx)
	if err == nil {
		c.MentionSilence(ctx, func() bool { return c.UsesMulticast() && !c.NoPeers && peer.Forbidden(node.Context(ctx)) == "" })
	}
	return node, err
}

// hold starts to hold s, until close. A service with no check is refused here
// or not at all; later trouble goes to fail.
func (c Commands) hold(ctx context.Context, s service, fail func(error)) (*holder, error) {
	node, err := c.holdingNode(ctx)
	if err != nil {
		return nil, err
	}
	h := &holder{out: c.Out, node: node, fail: fail, service: s}
	ctx, h.stop = context.WithCancel(node.Context(ctx))
	check := s.healthCheck(ctx, node)
	if check == nil {
		if err := h.register(ctx); err != nil {
			h.stop()
			return nil, err
		}
		return h, nil
	}
	h.running.Go(func() {
		for problem := range check.Changes(ctx, s.checkEvery, s.checkTimeout) {
			if problem != nil {
				cli.Note("%s fails its check, and is not registered until it passes: %v", s.label(), problem)
				h.withdraw("check failed: " + problem.Error())
			} else if err := h.register(ctx); err != nil && ctx.Err() == nil {
				fail(err)
				return
			} else {
				s.noteRefusals(ctx, node)
			}
		}
	})
	return h, nil
}

func (h *holder) register(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	options := append(h.service.options(), lookup.Lease(h.service.lease), lookup.Exclusive())
	registration, err := h.node.Register(ctx, h.service.item(ctx), options...)
	if err != nil {
		return err
	}
	h.registration = registration
	ctx, h.unfollow = context.WithCancel(ctx)
	h.running.Go(func() {
		if err := h.follow(ctx, registration); ctx.Err() == nil {
			h.fail(err)
		}
	})
	return nil
}

// follow prints the item once it can be found, and returns when the registration ends.
func (h *holder) follow(ctx context.Context, registration *lookup.Registration) error {
	if err := registration.Wait(ctx); err != nil {
		return err
	}
	if err := h.out.Record(registration.Item(), itemWords(registration.Item())...); err != nil {
		return err
	}
	return cmp.Or(wake.On(ctx, registration.Done()), registration.Err())
}

// withdraw takes the item out of lookup. Detail tells watchers why, and may be empty.
func (h *holder) withdraw(detail string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.registration != nil {
		h.unfollow()
		_ = h.registration.CloseBecause(detail) // what is not cancelled expires
		h.registration = nil
	}
}

// hasEnded asks the registrars whether the item has been deregistered or taken over, and does not wait for its next renewal to say so.
func (h *holder) hasEnded(ctx context.Context) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.registration == nil {
		return false
	}
	ctx, cancel := cli.Within(ctx, h.node.Timeout())
	defer cancel()
	_ = h.registration.Confirm(ctx) // Only an end counts, and an outage is none.
	return h.registration.Err() != nil
}

// setAttributes changes the item in place, so that watchers see one change or none.
func (h *holder) setAttributes(ctx context.Context, attributes []tuple.Tuple) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	unchanged := slices.Equal(h.service.attributes, attributes)
	h.service.attributes = attributes
	if unchanged || h.registration == nil {
		return nil
	}
	return h.registration.Update(ctx, func(item *lookup.Item) { item.Attributes = attributes })
}

// close deregisters the service.
func (h *holder) close() { h.closeBecause("") }

func (h *holder) closeBecause(detail string) {
	h.stop()
	h.running.Wait()
	h.withdraw(detail)
}
