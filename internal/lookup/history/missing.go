package history

import (
	"slices"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/lookup/catalog"
)

const (
	// MissingTime is how long what went unmeant, and has not come back, counts as missing.
	MissingTime = 24 * time.Hour
	// noticeTime is a little more than it takes to miss a server that died.
	noticeTime = 15 * time.Second
)

// Replaces reports whether the server that is reached at addr on host has taken the place of one that
// went, as one in memory does under a new ID. Another that ran beside it on the same host has not.
func Replaces(host, addr string, started time.Time, went catalog.Item, wentAt time.Time) bool {
	port := addr[strings.LastIndex(addr, ":")+1:]
	hadPort := func(e catalog.Endpoint) bool { return strings.HasSuffix(e.Addr, ":"+port) }
	return host == went.Name && (slices.ContainsFunc(went.Endpoints, hadPort) || started.After(wentAt.Add(-noticeTime)))
}
