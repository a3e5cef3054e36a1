package wire

import (
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
)

// ServiceType is the type of a daemon's item in lookup.
const ServiceType = "djinn.bus"

// ItemID returns the ID of the daemon in the server that has the given ID.
func ItemID(server uuid.UUID) uuid.UUID { return uuid.NewSHA1(server, []byte(ServiceType)) }

// MaxInterests bounds the patterns of one subscription, which only a router has many of.
const MaxInterests = 4096

// The methods that a daemon offers its clients.
const (
	MethodPublish     = "bus/publish"     // Publish → Published
	MethodHold        = "bus/hold"        // Hold → the daemon's run
	MethodAbort       = "bus/abort"       // the transaction's ID
	MethodSubscribe   = "bus/subscribe"   // Subscribe → a stream of Delivery
	MethodUpdate      = "bus/update"      // Subscribe
	MethodAck         = "bus/ack"         // Ack
	MethodUnsubscribe = "bus/unsubscribe" // the subscription's ID
	MethodInterests   = "bus/wants"       // the router's ID → a stream of InterestSet
	MethodStats       = "stats"           // → Stats
)

// Errors that cross the wire.
var (
	ErrNoListeners = fault.New("bus-no-listeners", "nobody listens")
	ErrAborted     = fault.New("bus-aborted", "transaction aborted")
	ErrInDoubt     = fault.New("bus-in-doubt", "the daemon that held the transaction is gone")
)

// Publish hands parcels to a daemon. Repeating it does no harm.
type Publish struct {
	// Key proves the source of each parcel that has no Via. See SourceOf.
	Key     uuid.UUID
	Parcels []Parcel
	Commit  *Commit
}

// Commit publishes a transaction's messages, numbered from First.
type Commit struct {
	ID     uuid.UUID
	Daemon uint64 // as Hold returned it
	First  uint64
	// Repeat says that an earlier attempt may have run.
	Repeat bool
}

// Published answers Publish.
type Published struct {
	// Pause is how long to wait before publishing more, while multicast catches up.
	Pause    time.Duration `djinn:"pause,omitempty"`
	Refusals []Refusal     `djinn:"refusals,omitempty"`
	// Window is the most bytes that the publisher may have in flight. With 0, it waits for each answer.
	Window int `djinn:"window,omitempty"`
}

// A Refusal says why a message was not published.
type Refusal struct {
	// Request is the message's reply subject, if it passes IsRequest.
	Request string
	Codes   []string
	Text    string
}

// Err returns the reason.
func (r Refusal) Err() error { return fault.Restore(r.Codes, r.Text) }

// Hold adds a message to a transaction, which lasts no longer than the connection.
type Hold struct {
	ID uuid.UUID
	// Held is how many messages the daemon must be holding already.
	Held   int
	Record Record
}

// An Interest is one pattern of a subscription.
type Interest struct {
	Pattern string
	// Via is the path by which a router learnt of the interest.
	Via []uint64 `djinn:"via,omitempty"`
	// Away says that the subscriber has lost its connection, and may return.
	Away bool `djinn:"away,omitempty"`
}

// An InterestSet is all that a LAN subscribes to, or a part of that if More is set.
type InterestSet struct {
	Interests []Interest `djinn:"wants"`
	More      bool       `djinn:"more,omitempty"`
}

// Subscribe opens a subscription, or resumes it.
type Subscribe struct {
	ID  uuid.UUID // a secret of the subscriber
	Key uuid.UUID // proves the ownership of inboxes
	// Version rises with each change to Interests.
	Version   uint64
	Interests []Interest `djinn:"wants"`
	Group     string     `djinn:"group,omitempty"`
	// Router is the ID of the subscriber, if it is a router.
	Router uint64 `djinn:"router,omitempty"`
	// Resume is set once any daemon has confirmed the subscription.
	Resume *Resume
}

// Resume says how far a subscription had come.
type Resume struct {
	Cursor Cursor
	// Age is the time since the subscription began. A daemon that does not know
	// the subscription replays what the LAN still keeps of that time.
	Age time.Duration
}

// A Cursor is a place in a subscription's queue, with totals up to there.
type Cursor struct {
	// Queue is a random name for the queue. It is 0 during a replay.
	Queue uint64
	Entry uint64
	// Count is the messages that were delivered or lost.
	Count uint64
	// Breaks is the losses of unknown size.
	Breaks uint64 `djinn:"breaks,omitempty"`
}

// A Delivery is one element of a subscription's stream. The first confirms it.
type Delivery struct {
	// Daemon names this run of the daemon.
	Daemon uint64
	Cursor Cursor
	// Loss comes before the parcels.
	Loss    Loss `djinn:"loss,omitempty"`
	Parcels []Parcel
	// Return, unless it is nil, lets another frame overwrite the parcels. Their receiver may call it once.
	Return func() `djinn:"-"`
}

// Ack lets the daemon forget a subscription's queue up to an entry.
type Ack struct {
	ID    uuid.UUID
	Entry uint64
}

// InboxOf returns the prefix, with its dot, of the inboxes that source owns.
func InboxOf(source uuid.UUID) string { return subject.Inbox + "." + source.String() + "." }

// RequestLabel follows InboxOf in the reply subject of a caller that is waiting.
const RequestLabel = "r."

// IsRequest reports whether somebody waits for an answer to this reply subject.
func IsRequest(reply string) bool {
	const prefix = len(subject.Inbox) + 1 + 36 + 1
	return len(reply) > prefix && subject.IsInbox(reply) && strings.HasPrefix(reply[prefix:], RequestLabel)
}
