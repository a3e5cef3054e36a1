// Package leasing grants and renews leases: promises to keep something for a
// holder only as long as the holder keeps asking.
//
// A service that holds things for others uses a [Grantor] and offers its
// methods. A holder reaches those methods with a [Client], and keeps leases
// alive with a [Renewer]. Only durations cross the wire, and both sides count
// them on monotonic clocks, so no clock needs to be right.
package leasing

import (
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
)

// Terms to ask for.
const (
	// Any leaves the term to the grantor, as zero does.
	Any time.Duration = -1
	// Forever asks for a lease with no end. A grantor may give less.
	Forever time.Duration = math.MaxInt64
	// DefaultTerm is what a [Grantor] gives for Any.
	DefaultTerm = 10 * time.Second
)

// Ways in which a lease ends, to be tested with [errors.Is].
var (
	// ErrUnknownLease means that the grantor no longer has the lease, or never had it.
	ErrUnknownLease = fault.New("unknown-lease", "unknown lease: it expired, was cancelled or was replaced")
	// ErrExpired means that the term ran out without a renewal.
	ErrExpired = fault.New("lease-expired", "lease expired")
	// ErrCancelled means that the holder gave the lease up.
	ErrCancelled = fault.New("lease-cancelled", "lease cancelled")
	// ErrFinished means that a [Renewer] kept the lease for as long as it was asked to.
	ErrFinished = fault.New("lease-finished", "lease reached its desired end")
)

// An ID names a lease. It is the holder's secret: whoever has it can renew or cancel.
type ID [16]byte

// A Lease is a grant. Two with the same ID are the same lease, whatever their terms.
type Lease struct {
	ID ID
	// Term counts from the grant or the last renewal.
	Term time.Duration
}

// Renewals travel in large batches, so a Lease is an array rather than a map.
func init() {
	codec.Define(codec.Codec[Lease]{
		Append: func(b []byte, l Lease) ([]byte, error) {
			b = codec.AppendUUID(codec.AppendArray(b, 2), uuid.UUID(l.ID))
			return codec.AppendInt(b, int64(l.Term)), nil
		},
		Read: func(r *codec.Reader, l *Lease) {
			if r.Nil() {
				*l = Lease{}
				return
			}
			if r.Array() != 2 {
				r.Fail(fault.Invalidf("a lease is an array of ID and term"))
			}
			*l = Lease{ID: ID(r.UUID()), Term: time.Duration(r.Int())}
		},
	})
}

// The methods that a grantor offers, after its prefix.
const (
	renewMethod  = "/renew"
	cancelMethod = "/cancel"

	// maxBatch is the most leases in one call.
	maxBatch = 8192
)

// In the answer to a renewal, these stand in for a term.
const (
	termUnknown time.Duration = 0
	termInvalid time.Duration = -1
)

func errBadTerm(term time.Duration) error {
	return fault.Invalidf("a lease's term cannot be negative, got %v", term)
}
