package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// endIfForbidden ends a session that waits to read what its caller may no longer read.
// Whoever loses a rule is disconnected, and so has to listen anew.
func (s *Service) endIfForbidden(ctx context.Context, session leasing.ID) error {
	forbidden := func(op wire.Op) bool { return allow(ctx, &op) != nil }
	if !secure.CallerFrom(ctx).Limited() || !slices.ContainsFunc(s.machine.WaitingReads(session), forbidden) {
		return nil
	}
	_, err := s.propose(ctx, command{Cancel: []leasing.ID{session}})
	return cmp.Or(err, wire.ErrNoSession)
}

// refuseForbidden replaces the operations that the caller may not run, so that the rest still do.
func refuseForbidden(ctx context.Context, encoded codec.Raw) (codec.Raw, error) {
	b, err := codec.Decode[wire.Batch[wire.Op]](encoded)
	if err != nil {
		return "", err
	}
	for i := range b.Ops {
		if err := allow(ctx, &b.Ops[i]); err != nil {
			b.Ops[i] = wire.Op{Kind: wire.Refuse, ID: b.Ops[i].ID, Label: err.Error()}
		}
	}
	return codec.Marshal(b)
}

// allow checks the ACL. Whoever knows the ID of a lease or a transaction may use it.
func allow(ctx context.Context, op *wire.Op) error {
	switch op.Kind {
	case wire.Write, wire.Schedule:
		if len(op.Tuples)+len(op.Registers) > 0 {
			return secure.Allow(ctx, secure.Write, op.Space)
		}
	case wire.SetAside:
		if op.Space != "" {
			return secure.Allow(ctx, secure.Write, op.Space)
		}
	case wire.Read, wire.Scan, wire.Subscribe, wire.Count, wire.Get, wire.Registers, wire.WatchRegisters, wire.Inspect:
		return secure.Allow(ctx, secure.Read, op.Space)
	case wire.Take, wire.Claim, wire.Delete, wire.Create, wire.Unsubscribe, wire.Disown:
		return secure.Allow(ctx, secure.Take, op.Space)
	case wire.Attach, wire.AttachSubject:
		if err := secure.Allow(ctx, secure.Take, op.Space); err != nil || op.Source == nil {
			return err
		}
		return allowSource(ctx, op.Source)
	case wire.Mailboxes:
		if op.Space != "" {
			return secure.Allow(ctx, secure.Read, op.Space)
		}
	case wire.Lock, wire.Reserve, wire.Amend, wire.Revoke, wire.Book:
		return allowLock(ctx, op)
	case wire.Observe:
		return secure.Allow(ctx, secure.Read, lockPrefix+op.Name)
	case wire.Transactions, wire.Resolve:
		return secure.Allow(ctx, secure.Admin, "txn")
	}
	return nil
}

// allowSource stops a mailbox from showing its owner what the owner could not see.
func allowSource(ctx context.Context, source *wire.Source) error {
	if source.Subject != "" && source.Items == nil && source.Space == "" {
		return secure.Allow(ctx, secure.Subscribe, source.Subject)
	}
	if source.Items == nil {
		return secure.Allow(ctx, secure.Read, source.Space)
	}
	serviceType := "*"
	if len(source.Items.Types) > 0 {
		serviceType = source.Items.Types[0]
	}
	if source.Events == "" {
		return secure.Allow(ctx, secure.Lookup, serviceType)
	}
	return secure.Allow(ctx, secure.Call, serviceType+":"+source.Events)
}
