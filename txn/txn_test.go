package txn_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

func TestTransactCommitsOrAbortsAcrossStores(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		ctx, refused := t.Context(), errors.New("refused")
		wantError(t, b.node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
			must(t, b.transfer(ctx, tx))
			return refused
		}), refused)
		b.wantSettled(false)

		func() {
			defer func() { wantError(t, recover().(error), refused) }()
			must(t, b.node.Transact(ctx, func(ctx context.Context, tx *txn.Txn) error {
				must(t, b.transfer(ctx, tx))
				panic(refused)
			}))
		}()
		b.wantSettled(false)

		must(t, b.node.Transact(ctx, b.transfer))
		b.wantSettled(true)
	})
}

func TestEndsCanBeRepeatedButNotReversed(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		ctx, aborted := t.Context(), b.begin()
		must(t, aborted.Abort(ctx))
		must(t, aborted.Abort(ctx))
		wantError(t, aborted.Commit(ctx), txn.ErrCannotCommit)
		committed := b.begin()
		time.Sleep(time.Minute)
		must(t, committed.Commit(ctx))
		must(t, committed.Commit(ctx))
		wantError(t, committed.Abort(ctx), txn.ErrCannotAbort)
		wantError(t, committed.Join(ctx, committed.Ref().ID, 1), txn.ErrCannotJoin)
		wantError(t, aborted.Abort(ctx), txn.ErrUnknown)
	})
}

func TestTransactionOfADeadProcessAborts(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		b.begin(txn.Lease(3 * time.Second))
		b.Kill("teller", b.node)
		time.Sleep(3100 * time.Millisecond)
		b.wantSettled(false)
	})
}

func TestVotes(t *testing.T) {
	for vote, want := range map[txn.State]struct {
		outcome txn.State
		heard   []string
	}{
		txn.Prepared:   {txn.Committed, []string{"prepare", "commit"}},
		txn.NotChanged: {txn.Committed, []string{"prepare"}},
		txn.Aborted:    {txn.Aborted, []string{"prepare", "abort"}},
		"":             {txn.Aborted, []string{"prepare", "abort"}},
	} {
		withBank(t, func(t *testing.T, b *bank) {
			tx := b.begin()
			w := b.join(tx, &witness{vote: vote})
			if err := tx.Commit(t.Context()); want.outcome == txn.Aborted {
				wantError(t, err, txn.ErrCannotCommit)
			} else {
				must(t, err)
			}
			wantOutcome(t, tx, want.outcome)
			w.wantHeard(t, want.heard...)
			b.wantSettled(want.outcome == txn.Committed)
		})
	}
}

func TestJoiningWithAnotherCrashCountAborts(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		tx := b.begin()
		w := b.join(tx, &witness{vote: txn.Prepared})
		must(t, tx.Join(t.Context(), w.id, 1))
		wantError(t, tx.Join(t.Context(), w.id, 2), txn.ErrCannotJoin)
		wantOutcome(t, tx, txn.Aborted)
		b.wantSettled(false)
	})
}

func TestCommitIsRepeatedUntilConfirmed(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		tx, repaired := b.begin(), time.Now().Add(2*time.Minute)
		w := b.join(tx, &witness{vote: txn.Prepared, onCommit: func() error {
			if time.Now().Before(repaired) {
				return errors.New("disk full")
			}
			return txn.ErrUnknown
		}})
		must(t, tx.Commit(t.Context()))
		time.Sleep(time.Minute)
		if left := b.unfinished("default"); len(left) != 1 || left[0].State != txn.Committed || left[0].Participants[0] != w.id {
			t.Errorf("the manager lists %+v", left)
		}
		wantOutcome(t, tx, txn.Committed)
		b.wantSettled(true)
	})
}

func TestAnotherProcessWorksUnderTheTransaction(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		ctx, tx, other := t.Context(), b.begin(), b.Node("other")
		shared := other.Transactions().Resume(tx.Ref())
		coin, err := other.Store("east").Space("coins").In(shared).TryTake(ctx, tuple.Template{})
		must(t, err)
		must(t, other.Space("coins").In(shared).Write(ctx, coin))
		must(t, tx.Commit(ctx))
		wantOutcome(t, shared, txn.Committed)
		b.wantSettled(false)
	})
}

func TestBadRefIsRefused(t *testing.T) {
	good := txn.Ref{Epoch: 7}.String()
	for _, text := range []string{"", "x", good[:36], good + "@1", good[:len(good)-1] + "-1"} {
		wantError(t, new(txn.Ref).UnmarshalText([]byte(text)), tuple.ErrInvalid)
	}
}
