package machine

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

const (
	maxRegisterSteps = 64
	maxSourceSize    = 16 << 10
	maxLabel         = 4096
)

// check refuses an operation that is malformed, or is for a mailbox that is not there.
func (m *Machine) check(op *wire.Op) error {
	if err := checkForm(op); err != nil {
		return err
	}
	name, isMailbox := strings.CutPrefix(op.Space, wire.MailboxPrefix)
	if isMailbox && op.Kind != wire.Create && m.mailbox(op.Space) == nil {
		return wire.NoMailbox(name)
	}
	return nil
}

func checkForm(op *wire.Op) error {
	switch op.Kind {
	case wire.Write:
		return cmp.Or(checkSpace(op.Space), checkWrite(op))
	case wire.Schedule:
		return cmp.Or(checkSpace(op.Space), checkWrite(op), wire.CheckDelay(op.Delay))
	case wire.Fail:
		return wire.CheckDelay(op.Delay)
	case wire.Read, wire.Take, wire.Scan, wire.Subscribe, wire.Count, wire.Inspect:
		return checkSearch(op)
	case wire.WatchRegisters:
		if op.Txn != uuid.Nil || op.Wait == wire.IfExists {
			return fault.Invalidf("a watch of registers cannot be part of a transaction, nor wait only if one exists")
		}
		return checkSearch(op)
	case wire.Registers:
		for _, step := range op.Registers {
			if err := checkName("register", step.Name); err != nil {
				return err
			}
		}
		return checkSpace(op.Space)
	case wire.Claim:
		if op.Txn != uuid.Nil {
			return fault.Invalidf("a claim cannot be part of a transaction: take the tuple instead")
		}
		return cmp.Or(checkSearch(op), checkLease(op))
	case wire.Delete:
		return checkSpace(op.Space)
	case wire.Create:
		if op.Max <= 0 {
			return fault.Invalidf("a mailbox's capacity must be positive, got %d", op.Max)
		}
		return cmp.Or(checkMailbox(op.Space), checkLease(op))
	case wire.Attach, wire.AttachSubject:
		return cmp.Or(checkMailbox(op.Space), checkName("subscription", op.Name), checkSource(op.Source))
	case wire.Unsubscribe, wire.Disown:
		return checkMailbox(op.Space)
	case wire.Lock:
		return cmp.Or(atMost("holder name length", len(op.Label), maxLabel), checkName("lock", op.Name), checkLease(op))
	case wire.Observe:
		return checkName("lock", op.Name)
	case wire.Get:
		return cmp.Or(checkSpace(op.Space), checkName("register", op.Name))
	case wire.Begin:
		return checkLease(op)
	case wire.Enlist, wire.Join, wire.Commit, wire.Abort, wire.Await, wire.Status:
		if op.Ref == nil || op.Ref.ID == uuid.Nil || op.Kind == wire.Join && op.Participant == nil {
			return fault.Invalidf("the operation lacks its transaction or participant")
		}
	}
	return nil
}

// checkSpace does not count the suffix, so that every space of failures can be reached.
func checkSpace(name string) error {
	if strings.HasPrefix(name, wire.MailboxPrefix) {
		return checkMailbox(name)
	}
	return checkName("space", cmp.Or(strings.TrimSuffix(name, wire.FailedSuffix), name))
}

func checkMailbox(space string) error {
	name, ok := strings.CutPrefix(space, wire.MailboxPrefix)
	if !ok {
		return fault.Invalidf("%.64q is not a mailbox", space)
	}
	return checkName("mailbox", name)
}

func checkSource(s *wire.Source) error {
	switch {
	case s == nil:
		return fault.Invalidf("the subscription lacks its source")
	case len(s.Encode()) > maxSourceSize:
		return fault.Limit("subscription size", len(s.Encode()), maxSourceSize)
	case s.Subject != "" && (s.Items != nil || s.Events != "" || s.Space != ""):
		return fault.Invalidf("a subscription to a subject has no other source")
	case subject.IsInbox(s.Subject):
		return fault.Invalidf("a mailbox cannot subscribe to an inbox")
	case s.Subject != "":
		return subject.CheckPattern(s.Subject)
	case s.Items != nil:
		return s.Items.Validate()
	case strings.Contains(s.Space, ":"):
		return fault.Invalidf("a mailbox cannot subscribe to %.64q: it is not a space", s.Space)
	default:
		return checkSearch(&wire.Op{Space: s.Space, Templates: s.Templates})
	}
}

// atMost refuses a number that is past the limit called name.
func atMost(name string, got, most int) error {
	if got > most {
		return fault.Limit(name, got, most)
	}
	return nil
}

func checkName(of, name string) error {
	if len(name) > wire.MaxName {
		return fault.Limit(of+" name length", len(name), wire.MaxName)
	}
	if name == "" || strings.ContainsFunc(name, unicode.IsControl) {
		return fault.Invalidf("bad %s name %q: it cannot be empty or hold control characters", of, name)
	}
	return nil
}

func checkLease(op *wire.Op) error {
	if op.Lease == (leasing.ID{}) {
		return fault.Invalidf("the operation lacks its lease ID")
	}
	if op.Term < wire.MinTerm {
		return fault.Invalidf("a lease of %v is too short: the least is %v", op.Term, wire.MinTerm)
	}
	return nil
}

func checkSearch(op *wire.Op) error {
	switch {
	case len(op.Templates) == 0:
		return fault.Invalidf("give at least one template")
	case len(op.Templates) > wire.MaxTemplates:
		return fault.Limit("templates", len(op.Templates), wire.MaxTemplates)
	case op.Max < 0:
		return fault.Invalidf("a maximum cannot be negative, got %d", op.Max)
	}
	return checkSpace(op.Space)
}

func checkWrite(op *wire.Op) error {
	switch {
	case op.Term < 0 || op.Term > 0 && op.Lease == leasing.ID{}:
		return fault.Invalidf("a tuple's lease needs an ID and a positive term, got %v", op.Term)
	case op.Txn != uuid.Nil && (op.Claim != leasing.ID{} || len(op.Registers) > 0):
		return fault.Invalidf("claims and registers cannot be part of a transaction")
	case len(op.Registers) > maxRegisterSteps:
		return fault.Limit("register steps", len(op.Registers), maxRegisterSteps)
	}
	for _, t := range op.Tuples {
		if t.IsZero() {
			return fault.Invalidf("cannot write the zero Tuple")
		}
	}
	for _, step := range op.Registers {
		if err := checkName("register", step.Name); err != nil {
			return err
		}
	}
	return nil
}
