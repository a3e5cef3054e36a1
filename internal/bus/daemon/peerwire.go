package daemon

import (
	"time"

	"github.com/djinn/djinn/internal/bus/repair"
	"github.com/djinn/djinn/internal/bus/wire"
)

// The methods by which one daemon, the follower, gets another's messages. Each
// pair of daemons does this in both directions.
const (
	methodJoin     = "peer/join"     // joinCall → joinReply
	methodInterest = "peer/interest" // interestCall → whether any subscription was new
	methodFollow   = "peer/follow"   // followCall → a stream of updates
	methodReplay   = "peer/replay"   // replayCall → a stream of replayed
	methodProbe    = "peer/probe"    // followerID
	methodLeave    = "peer/leave"    // followerID
)

type joinCall struct {
	Daemon uint64
	// Members lists the follower's subscriptions. Any others that are on record have ended.
	Members []uint64
}

// A followerID identifies a follower. Its token changes if the daemon forgets the follower.
type followerID struct {
	Daemon, Token uint64
}

type joinReply struct {
	Daemon, Token uint64
	// Start is where the stream stood when the token was made.
	Start repair.Cutter
}

type interestCall struct {
	followerID
	Changes []change
}

// A change replaces a subscription, or ends it if there are no interests.
type change struct {
	Member    uint64
	Interests []wire.Interest `djinn:"wants"`
	Group     string          `djinn:"group,omitempty"`
	Router    uint64          `djinn:"router,omitempty"`
	Age       time.Duration
}

type followCall struct {
	followerID
	// Link is the one on which the follower hears multicast. If it is 0, the
	// stream carries the packets numbered above After.
	Link    uint64
	After   uint64
	Replies wire.Cursor
}

// A streamUpdate is one element of a follower's stream.
type streamUpdate struct {
	// Gone is the last packet that can no longer be had, if the follower lacks any such.
	Gone    uint64          `djinn:"gone,omitempty"`
	Packets []repair.Packet `djinn:"packets,omitempty"`
	// Last is the last packet that was multicast, or with Goodbye the last of all.
	Last    uint64 `djinn:"last,omitempty"`
	Goodbye bool   `djinn:"goodbye,omitempty"`
	// Replies holds messages to inboxes, which are for this follower alone.
	Replies *wire.Delivery
}

type replayCall struct {
	followerID
	// Member limits the replay to one subscription, unless it is 0.
	Member uint64
}

// replayed is one element of a replay.
type replayed struct {
	Parcels []wire.Parcel `djinn:"parcels,omitempty"`
	// Shortfalls says what cannot be made up to subscriptions, if they are new to the daemon.
	Shortfalls []shortfall `djinn:"shortfalls,omitempty"`
}

type shortfall struct {
	Member uint64
	Loss   wire.Loss
}
