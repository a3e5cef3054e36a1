package wire

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// MaxCause bounds the text that is kept of why an attempt failed, in bytes.
	MaxCause = 2048
	// MaxMisfitCause bounds each of the Causes of [SetAside], which may have thousands.
	MaxMisfitCause = 256
	// MaxBackoff is where the delay after a failed attempt stops doubling.
	MaxBackoff = 5 * time.Minute
)

// A Selection says which tuples [Inspect] lists.
type Selection uint8

// The selections.
const (
	// Ready tuples are those that a read could return.
	Ready Selection = iota
	Claimed
	Delayed
)

// A FailedAttempt is the last failure of a tuple. Dates here and in [Details] are Unix milliseconds, or 0 if unknown.
type FailedAttempt struct {
	// Number counts the failed attempts, this one included.
	Number uint32
	Cause  string `djinn:"cause,omitempty"`
	Worker string `djinn:"worker,omitempty"`
	Date   int64  `djinn:"date,omitempty"`
}

// Details are what a store keeps beside a tuple's fields.
type Details struct {
	// Attempt, Worker and Since describe its claim.
	Attempt uint32 `djinn:"attempt,omitempty"`
	Worker  string `djinn:"worker,omitempty"`
	Since   int64  `djinn:"since,omitempty"`
	// Due is when its delay ends.
	Due     int64          `djinn:"due,omitempty"`
	Failure *FailedAttempt `djinn:"failure,omitempty"`
}

// Clip returns text as valid UTF-8 of at most limit bytes. It drops the
// middle, since an error has its kind at the start and its cause at the end.
func Clip(text string, limit int) string {
	const mark = "…"
	if text = strings.ToValidUTF8(text, "?"); len(text) <= limit {
		return text
	}
	head, tail := limit/4, len(text)-(limit-limit/4-len(mark))
	for !utf8.RuneStart(text[head]) {
		head--
	}
	for !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + mark + text[tail:]
}

// The tuple types of the events of [WatchRegisters]. Each has the field "version".
const (
	// RegisterSetType also has "name" and "value", which is null if the register
	// was cleared. It has "omitted" in place of a value that does not fit in a tuple.
	RegisterSetType = "Set"
	// SpaceDeletedType says that every register was cleared.
	SpaceDeletedType = "Deleted"
)

// ForVersion1 clears the fields that members of version 1 pass over, so that none reaches the state.
func (op *Op) ForVersion1() {
	if op.Delay, op.Causes, op.Select = 0, nil, 0; op.Source != nil {
		op.Source.Subject = ""
	}
}

// MaxDelay keeps every delay far from overflowing a time.
const MaxDelay = 10 * 365 * 24 * time.Hour

// CheckDelay refuses a delay or a backoff that a store would.
func CheckDelay(d time.Duration) error {
	if d < 0 || d > MaxDelay {
		return fault.Invalidf("a delay must be between 0 and 10 years, got %v", d)
	}
	return nil
}
