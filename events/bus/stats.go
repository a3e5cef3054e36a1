package bus

import (
	"context"
	"time"

	"github.com/djinn/djinn/internal/bus/wire"
)

// Stats describes one daemon. Its counters run from when the daemon started.
// Under an ACL, the lists hold only what the caller could subscribe to.
type Stats struct {
	// Published counts messages from the daemon's own clients, and Received those from other daemons.
	Published uint64 `json:"published"`
	Received  uint64 `json:"received"`
	// Delivered counts messages sent to subscribers, and Lost those that they were told they may have missed.
	Delivered uint64 `json:"delivered"`
	Lost      uint64 `json:"lost"`
	// Transmitted counts messages for other daemons, replies to inboxes aside.
	Transmitted uint64 `json:"transmitted"`
	// Multicast counts the packets of messages that were multicast, and Repairs those sent again on request.
	Multicast uint64 `json:"multicast"`
	Repairs   uint64 `json:"repairs"`
	// Nacks counts this daemon's own requests for repair.
	Nacks uint64 `json:"nacks"`

	// Subjects lists up to 1,024 subjects that had messages lately, by name. Inboxes are left out.
	Subjects []SubjectStats `json:"subjects"`
	// Subscriptions lists up to 1,024 patterns that the daemon's own clients hold, by pattern.
	Subscriptions []SubscriptionStats `json:"subscriptions"`
	Peers         []PeerStats         `json:"peers"`
}

// SubjectStats counts the messages on one subject that passed through a daemon.
type SubjectStats struct {
	Subject  string    `json:"subject"`
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	Last     time.Time `json:"last"`
}

// SubscriptionStats describes one pattern of a subscription.
type SubscriptionStats struct {
	Pattern string `json:"pattern"`
	Group   string `json:"group,omitempty"`
	// Client is the subscriber's address.
	Client string `json:"client"`
	Router bool   `json:"router,omitempty"`
	// Away says that the subscriber has lost its connection, and is being waited for.
	Away bool `json:"away,omitempty"`
	// Backlog counts the messages that have yet to be sent to it.
	Backlog uint64 `json:"backlog"`
}

// PeerStats describes another daemon of the group.
type PeerStats struct {
	// ID is that of its item in lookup.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Transport is how its messages arrive: "multicast", "tcp", or "none" while it is out of reach.
	Transport string `json:"transport"`
}

// Stats describes the daemon that the client is attached to.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	return call[Stats](ctx, c, wire.MethodStats, nil)
}
