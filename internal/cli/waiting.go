package cli

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
)

// ServerRound is how long a waiting command looks for a server before it draws conclusions.
const ServerRound = lookup.DefaultTimeout

// PatientNode is Node for a command that waits as long as it takes for a server.
func (a *App) PatientNode(ctx context.Context) (*djinn.Node, error) {
	node, err := a.Node(ctx)
	if err == nil {
		a.MentionMissingServer(ctx)
	}
	return node, err
}

// AwaitServers bounds the wait for a server by --timeout, and returns those in reach.
func AwaitServers(ctx context.Context, node *djinn.Node) ([]discovery.Registrar, error) {
	ctx, cancel := Within(ctx, node.Timeout())
	defer cancel()
	return node.Finder().Await(ctx)
}

// MentionMissingServer says what was tried if no server turns up soon, and
// ends the command if those that do turn up refuse it. The node must have joined.
func (a *App) MentionMissingServer(ctx context.Context) {
	a.MentionSilence(ctx, func() bool { return false })
}

// MentionSilence is MentionMissingServer for a command that peers can serve. It says nothing if served says that they do.
func (a *App) MentionSilence(ctx context.Context, served func() bool) {
	keyed := secure.From(a.joined.Context(ctx)) != nil
	a.mention.Do(func() { go a.followServers(ctx, a.joined.Finder(), keyed, served) })
}

func (a *App) followServers(ctx context.Context, finder *discovery.Finder, keyed bool, served func() bool) {
	admitted, toldOfDenial := false, false
	for first := true; ; first = false {
		round, cancel := context.WithTimeout(ctx, ServerRound)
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
		case first && !served() || denied && !toldOfDenial:
			Note("waiting for a server: %v", err)
			toldOfDenial = denied
		}
	}
}

// awaitOutage returns once no server is in reach, or ctx ends.
func awaitOutage(ctx context.Context, finder *discovery.Finder) {
	for registrars, changed := finder.Current(); len(registrars) > 0; registrars, changed = finder.Current() {
		if wake.On(ctx, changed) != nil {
			return
		}
	}
}

// RefusalOf returns the denial that ended a command's context, or nil.
func RefusalOf(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, fault.ErrDenied) {
		return cause
	}
	return nil
}

// Within is context.WithTimeout for a duration that may be forever.
func Within(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == forever {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}
