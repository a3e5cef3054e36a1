package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/flow"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/machine"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/remote"
)

// submit runs a batch. It lets the connection's next one start as soon as this one has its place in the log.
func (s *Service) submit(ctx context.Context, encoded codec.Raw, next flow.Next) (_ wire.Answer, err error) {
	if secure.CallerFrom(ctx).Limited() {
		if encoded, err = refuseForbidden(ctx, encoded); err != nil {
			return wire.Answer{}, err
		}
	}
	encoded, refusals, err := s.screen(encoded)
	if err != nil {
		return wire.Answer{}, err
	}
	record, err := s.encode(command{Batch: encoded, Sifted: s.sift(ctx, encoded)})
	if err != nil {
		return wire.Answer{}, err
	}
	done := make(chan machine.Result, 1)
	s.log.SubmitHere(record, func(result machine.Result, err error) {
		result.Err = cmp.Or(err, result.Err)
		done <- result
	})
	var result machine.Result
	select {
	case result = <-done:
	default:
		next()
		select {
		case result = <-done:
		case <-ctx.Done():
			return wire.Answer{}, fmt.Errorf("%w: %w", remote.ErrOutcomeUnknown, ctx.Err())
		}
	}
	if s.log.Version() >= wire.Version2 {
		result.Answer.Window = wire.MaxWindow
	}
	return withRefusals(result.Answer, refusals), result.Err
}
