package wire

import (
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/tuple"
)

// The store's methods.
const (
	// MethodSubmit takes a [Batch] and returns an [Answer].
	MethodSubmit = "store/submit"
	// MethodListen takes a [Listen] and streams the session's outbox, as lists of [Reply].
	MethodListen = "store/listen"
	// MethodQuery takes a [Query] and returns a [Reply].
	MethodQuery = "store/query"
	// LeasePrefix is the prefix of a [leasing.Client] for every lease of the store.
	LeasePrefix = "store"
)

const (
	// SessionTerm is how long a session lasts after its last batch.
	SessionTerm = 10 * time.Second
	// MinTerm is the shortest lease on a claim, a lock or a transaction.
	MinTerm = 100 * time.Millisecond
	// MaxBatchSize bounds the encoded operations of one batch, and so one operation.
	MaxBatchSize = 3 << 20
	// MaxWindow bounds the batches that a session has in flight, and so the answers that the store keeps for it.
	MaxWindow = 32
	// MaxTemplates bounds the templates of one operation.
	MaxTemplates = 64
	// MaxName bounds the name of a space, a register or a lock, in bytes.
	MaxName = 255
	// FailedSuffix ends the name of the space that gets the tuples whose attempts ran out.
	FailedSuffix = ".failed"
)

// Errors of spaces, locks and sessions.
var (
	ErrNoMatch   = fault.New("no-match", "no tuple matches")
	ErrConflict  = fault.New("store.conflict", "the register has changed")
	ErrLocked    = fault.New("store.locked", "the lock is held")
	ErrClaimLost = fault.Errorf(leasing.ErrUnknownLease, "the claim has ended, so its tuple may have gone to another worker")
	ErrCursor    = fault.New("store.cursor", "the store was restored or restarted empty during the listing")
	ErrNoSession = fault.New("store.no-session", "the session has ended")
	ErrNotLeader = fault.New("store.not-leader", "this member does not lead the store")
	// ErrAgain ends a wait that had no effect, and asks for it to be sent again.
	ErrAgain = fault.New("store.again", "the wait was interrupted")
)

// A Batch is a session's next operations, each an [Op] or its encoding. The store runs
// batches in the order of their numbers, and a client repeats each until it is answered.
// A batch is the receipt for the answers that had arrived when it was made, and the store
// remembers the rest.
type Batch[O any] struct {
	Session leasing.ID
	// Number is 0 to open the session, and otherwise the Next of the last answer plus Ahead.
	Number uint64
	// Ahead counts the batches before it that have no answer yet. It is 0 or less than the store's Window.
	Ahead uint8 `djinn:"ahead,omitempty"`
	// Heard counts the replies of the outbox that have arrived.
	Heard uint64 `djinn:"heard,omitempty"`
	// Returns names the operations whose callers gave up. Their waits end, and
	// what they took goes back.
	Returns []uint64 `djinn:"returns,omitempty"`
	Ops     []O      `djinn:"ops,omitempty"`
	Close   bool     `djinn:"close,omitempty"`
}

// An Answer has one reply for each operation of a batch.
type Answer struct {
	Next    uint64
	Replies []Reply `djinn:"replies,omitempty"`
	// Window is how many batches may be in flight. A store of version 1 leaves it out, and takes one.
	Window uint8 `djinn:"window,omitempty"`
}

// Listen asks for the replies of a session's outbox after the first Heard.
type Listen struct {
	Session leasing.ID
	Heard   uint64
}

// A Query is an operation that changes nothing, and so needs no session.
type Query struct {
	Op Op
	// Lagging lets any member answer, from what it has applied so far.
	Lagging bool `djinn:"lagging,omitempty"`
}

// A Reply is the result of an operation, or an event of a subscription.
type Reply struct {
	ID     uint64        `djinn:"id,omitempty"`
	Tuples []tuple.Tuple `djinn:"tuples,omitempty"`
	// Pending says that the result will come through the session's outbox.
	Pending bool `djinn:"pending,omitempty"`
	// Event marks an event. One with no tuple says that events were dropped.
	Event bool `djinn:"event,omitempty"`
	// Also names further subscriptions that an event is for.
	Also    []uint64 `djinn:"also,omitempty"`
	Failure *Failure `djinn:"failure,omitempty"`
	Number  uint64   `djinn:"number,omitempty"`
	// Rest is left out of the commonest replies, which keeps them small.
	Rest *Rest `djinn:"rest,omitempty"`
}

// Rest holds the less common parts of a [Reply].
type Rest struct {
	Through uint64 `djinn:"through,omitempty"`
	// Remaining is what is left of the lease of the first tuple that a transaction took.
	Remaining time.Duration `djinn:"remaining,omitempty"`
	// Label names a lock's holder, or the subscription that delivered a claimed message.
	Label string `djinn:"label,omitempty"`
	// Registers are as they were before the operation, one for each step.
	Registers    []Register    `djinn:"registers,omitempty"`
	Ref          Ref           `djinn:"ref,omitempty"`
	State        State         `djinn:"state,omitempty"`
	Spaces       []SpaceInfo   `djinn:"spaces,omitempty"`
	Transactions []TxnInfo     `djinn:"transactions,omitempty"`
	Mailboxes    []MailboxInfo `djinn:"mailboxes,omitempty"`
	// Names has the name of each of Registers in a listing, and Details those of each tuple.
	Names   []string   `djinn:"names,omitempty"`
	Details []Details  `djinn:"details,omitempty"`
	Locks   []LockInfo `djinn:"locks,omitempty"`
	// Age is how long ago the Locks of one lease were granted, on the store's clock.
	Age time.Duration `djinn:"age,omitempty"`
}

// SpaceInfo describes one space.
type SpaceInfo struct {
	Name                            string
	Tuples, Claimed, Waiters, Bytes int
	Delayed, Registers              int
}

// A Failure is an error with its identity.
type Failure struct {
	Codes   []string
	Message string
}

// Failed returns the reply that carries err.
func Failed(err error) Reply {
	return Reply{Failure: &Failure{Codes: fault.Codes(err), Message: err.Error()}}
}

// Err returns the error that r carries, or nil.
func (r Reply) Err() error {
	if r.Failure == nil {
		return nil
	}
	return fault.Restore(r.Failure.Codes, r.Failure.Message)
}

// More returns r's Rest, which is empty if r has none.
func (r Reply) More() Rest {
	if r.Rest == nil {
		return Rest{}
	}
	return *r.Rest
}

// IDSize is what each of a reply's Also adds to its size.
const IDSize = 8

// Size is about the bytes that r takes when encoded.
func (r Reply) Size() int {
	size := 32 + len(r.Also)*IDSize
	for _, t := range r.Tuples {
		size += t.Size()
	}
	if r.Failure != nil {
		size += len(r.Failure.Message)
	}
	if r.Rest != nil {
		size += len(r.Rest.Label)
		for i := range r.Rest.Locks {
			size += RowSize(&r.Rest.Locks[i])
		}
		for _, register := range r.Rest.Registers {
			size += ValueSize(register.Value)
		}
	}
	return size
}
