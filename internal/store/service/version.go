package service

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/wire"
)

// requireStep refuses a command whose step some member lacks.
func (s *Service) requireStep(command codec.Raw) error {
	if s.log.Version() == wire.Newest {
		return nil
	}
	since, err := machine.StepSince(command)
	if err != nil {
		return err
	}
	return s.log.Require(since)
}

// requireKind refuses an operation that some member lacks.
func (s *Service) requireKind(kind wire.Kind) error {
	if kind.Since() == 0 {
		return fault.Errorf(wire.ErrUpgrade, "%v: upgrade its servers", wire.NoOperation(kind))
	}
	return s.log.Require(kind.Since())
}

// requireConditions refuses an operation whose conditions some member cannot read.
func (s *Service) requireConditions(op *wire.Op) error {
	if since := op.ConditionsSince(); since > wire.Version1 {
		return s.log.Require(since)
	}
	return nil
}

// An outline is what screen needs of every operation.
type outline struct {
	Kind wire.Kind
	Max  int64
}

func init() {
	codec.Define(codec.Codec[outline]{Read: func(r *codec.Reader, op *outline) {
		for range r.Map() {
			switch r.Text() {
			case "kind":
				op.Kind = wire.Kind(min(r.Uint(), math.MaxUint8)) // No operation has that number.
			case "max":
				op.Max = r.Int()
			default:
				r.Skip()
			}
		}
	}})
}

// screen makes a batch one that every member applies alike. It refuses the operations
// that some member lacks, so that the rest still run, and returns the reply to each
// by its place. It also fits each Max to a 32-bit member.
func (s *Service) screen(encoded codec.Raw) (_ codec.Raw, refusals map[int]wire.Reply, err error) {
	outlines, err := codec.Decode[wire.Batch[outline]](encoded)
	if err != nil {
		return "", nil, err
	}
	suspect := slices.ContainsFunc(outlines.Ops, func(op outline) bool {
		return s.requireKind(op.Kind) != nil || op.Max != int64(int32(op.Max))
	})
	if !suspect && s.log.Version() == wire.Newest {
		return encoded, nil, nil
	}
	b, err := codec.Decode[wire.Batch[wire.Op]](encoded)
	if err != nil || !suspect && !slices.ContainsFunc(b.Ops, func(op wire.Op) bool { return s.requireConditions(&op) != nil }) {
		return encoded, nil, err
	}
	refusals = map[int]wire.Reply{}
	for i := range b.Ops {
		op := &b.Ops[i]
		op.Max = fitInt32(op.Max)
		if tooNew := cmp.Or(s.requireKind(op.Kind), s.requireConditions(op)); errors.Is(tooNew, wire.ErrNotLeader) {
			return "", nil, tooNew // The client sends the batch again.
		} else if tooNew != nil {
			reply := wire.Failed(tooNew)
			reply.ID = op.ID
			refusals[i], *op = reply, wire.Op{Kind: wire.Refuse, ID: op.ID, Label: tooNew.Error()}
		}
	}
	encoded, err = codec.Marshal(b)
	return encoded, refusals, err
}

// fitInt32 is for the counts that are logged as an int. A 32-bit member could not read a larger one.
func fitInt32(n int) int { return min(max(n, math.MinInt32), math.MaxInt32) }

// withRefusals gives the refusals of screen their own error, since the log has them as denied.
func withRefusals(answer wire.Answer, refusals map[int]wire.Reply) wire.Answer {
	if refusals == nil {
		return answer
	}
	replies := make([]wire.Reply, len(answer.Replies)) // the machine keeps its own
	for i, reply := range answer.Replies {
		if refusal, ok := refusals[i]; ok && refusal.ID == reply.ID {
			reply = refusal
		}
		replies[i] = reply
	}
	answer.Replies = replies
	return answer
}
