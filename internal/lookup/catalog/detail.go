package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/display"
)

// MaxDetail bounds the words that explain a removal, in bytes.
const MaxDetail = 512

// How the details of removals that somebody meant begin.
const (
	DetailClosed       = "closed by its holder"
	DetailDeregistered = "deregistered"
	DetailFinished     = "exited with status 0"
)

// How the details begin that another registrar may better.
const (
	DetailWhileDown = "went while the server was down"
	DetailElsewhere = DetailDeregistered + " or replaced at another server"
)

// IsDeliberate reports whether a removal is one that somebody meant.
func IsDeliberate(reason Reason, detail string) bool {
	return reason == Cancelled && slices.ContainsFunc([]string{DetailClosed, DetailDeregistered, DetailFinished},
		func(start string) bool { return strings.HasPrefix(detail, start) })
}

// CleanDetail returns text as one line of at most MaxDetail bytes, harmless in a terminal and in memory of its own.
func CleanDetail(text string) string {
	const cut = "…"
	text = display.Text(strings.TrimSpace(text[:min(len(text), 2*MaxDetail)]))
	if len(text) > MaxDetail {
		return strings.ToValidUTF8(text[:MaxDetail-len(cut)], "") + cut
	}
	return strings.Clone(text)
}

type actorKey struct{}

// WithActor returns a context whose deregistrations are put down to who, for a gateway that acts for others.
func WithActor(ctx context.Context, who string) context.Context {
	return context.WithValue(ctx, actorKey{}, who)
}

// ActorFrom returns what WithActor was given, or "".
func ActorFrom(ctx context.Context) string {
	who, _ := ctx.Value(actorKey{}).(string)
	return who
}
