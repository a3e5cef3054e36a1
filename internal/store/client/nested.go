package client

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
)

// HeldVariable gives a command the fencing tokens of the locks and reservations that it runs under.
const HeldVariable = "DJINN_HELD"

type withinKey struct{}

// Within returns a context for work that the holders of exactly these fencing tokens wait for.
func Within(ctx context.Context, tokens []uint64) context.Context {
	return context.WithValue(ctx, withinKey{}, tokens)
}

// Enclosing returns the tokens given to [Within], or else those that this process runs under.
func Enclosing(ctx context.Context) []uint64 {
	tokens, given := ctx.Value(withinKey{}).([]uint64)
	if given {
		return slices.Clone(tokens)
	}
	for word := range strings.FieldsSeq(os.Getenv(HeldVariable)) {
		if token, err := strconv.ParseUint(word, 10, 64); err == nil {
			tokens = append(tokens, token)
		}
	}
	return tokens
}
