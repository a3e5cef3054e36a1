package admin

import (
	"fmt"
	"time"

	"github.com/djinn/djinn/internal/store/wire"
)

// A Joiner is a server that asks to become a member. One that has only version 1 says nothing.
type Joiner struct{ Version wire.Version }

// Lagging reports whether the member is further behind than a busy follower always is.
func (m Member) Lagging() bool {
	const entries, lag = 16, 2 * time.Second
	return m.Behind > entries || m.LagSeconds >= lag.Seconds()
}

// noteVersion completes what the leader knows of m with what m said of itself, if it answered.
func (m *Member) noteVersion(self Member, answered bool, store wire.Version) {
	if answered {
		m.Version = max(self.Version, wire.Version1)
	}
	if m.Version != 0 && m.Version < store && m.Problem == "" {
		m.Problem = fmt.Sprintf("too old for store version %d: upgrade it", store)
	}
}
