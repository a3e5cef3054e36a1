package service

import (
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

// refuseTooNew keeps the operations that some member lacks out of the log, so
// that the rest still run. It returns the reply to each, by its place in the batch.
func (s *Service) refuseTooNew(encoded codec.Raw) (_ codec.Raw, refusals map[int]wire.Reply, err error) {
	kinds, err := codec.Decode[wire.Batch[struct{ Kind wire.Kind }]](encoded)
	if err != nil {
		return "", nil, err
	}
	var b wire.Batch[wire.Op]
	for i, op := range kinds.Ops {
		tooNew := s.requireKind(op.Kind)
		if tooNew == nil {
			continue
		}
		if refusals == nil {
			if b, err = codec.Decode[wire.Batch[wire.Op]](encoded); err != nil {
				return "", nil, err
			}
			refusals = map[int]wire.Reply{}
		}
		reply := wire.Failed(tooNew)
		reply.ID = b.Ops[i].ID
		refusals[i], b.Ops[i] = reply, wire.Op{Kind: wire.Refuse, ID: reply.ID, Label: tooNew.Error()}
	}
	if refusals != nil {
		encoded, err = codec.Marshal(b)
	}
	return encoded, refusals, err
}

// withRefusals gives the refusals of refuseTooNew their own error, since the log has them as denied.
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
