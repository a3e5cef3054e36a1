package cli

import (
	"context"
	"errors"
	"net"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/lookup"
)

// serverRound is how long a waiting command looks for a server before it draws conclusions.
const serverRound = lookup.DefaultTimeout

// patientNode is node for a command that waits as long as it takes for a server.
func (a *app) patientNode(ctx context.Context) (*djinn.Node, error) {
	node, err := a.node(ctx)
	if err == nil {
		a.mentionMissingServer(ctx, node)
	}
	return node, err
}

// mentionMissingServer says what was tried if no server turns up soon, and
// ends the command if those that do turn up refuse it.
func (a *app) mentionMissingServer(ctx context.Context, node *djinn.Node) {
	keyed := secure.From(node.Context(ctx)) != nil
	a.mention.Do(func() { go a.followServers(ctx, node.Finder(), keyed) })
}

func (a *app) followServers(ctx context.Context, finder *discovery.Finder, keyed bool) {
	admitted, toldOfDenial := false, false
	for first := true; ; first = false {
		round, cancel := context.WithTimeout(ctx, serverRound)
		_, err := finder.Await(round)
		cancel()
		denied := errors.Is(err, fault.ErrDenied)
		switch {
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		case err == nil:
			admitted, toldOfDenial = true, false
			awaitOutage(ctx, finder)
		case denied && !admitted && (first || !keyed):
			// Anyone can start a server, so one that comes later must not end a keyed command.
			a.refuse(err)
			return
		case first || denied && !toldOfDenial:
			note("waiting for a server: %v", err)
			toldOfDenial = denied
		}
	}
}

// awaitOutage returns once no server is in reach, or ctx ends.
func awaitOutage(ctx context.Context, finder *discovery.Finder) {
	for registrars, changed := finder.Current(); len(registrars) > 0; registrars, changed = finder.Current() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// refusalOf returns the denial that ended a command's context, or nil.
func refusalOf(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, fault.ErrDenied) {
		return cause
	}
	return nil
}
