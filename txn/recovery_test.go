package txn_test

import (
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

// holdVote starts to commit, and returns once "east" has prepared while another participant has yet to vote.
func holdVote(t *testing.T, b *bank, tx *txn.Txn, vote txn.State) (committed <-chan error, release func()) {
	t.Helper()
	gate := make(chan struct{})
	b.join(tx, &witness{vote: vote, onPrepare: func() {
		select {
		case <-gate:
		case <-t.Context().Done():
		}
	}})
	committed = commitLater(t, tx)
	time.Sleep(200 * time.Millisecond)
	if east := b.unfinished("east"); len(east) != 1 || east[0].State != txn.Prepared || east[0].Managed || east[0].Tuples != 1 {
		t.Fatalf("east lists %+v", east)
	}
	return committed, func() { close(gate) }
}

func TestCrashOfEitherStoreAtEachStep(t *testing.T) {
	decided := func(vote txn.State) func(*testing.T, *bank, *txn.Txn, func()) error {
		return func(t *testing.T, b *bank, tx *txn.Txn, crash func()) error {
			committed, release := holdVote(t, b, tx, vote)
			b.Cut(b.Host("default"), b.Host("east"))
			b.Block(b.Host("default"), b.Host("east"))
			release()
			err := <-committed
			crash()
			return err
		}
	}
	steps := map[string]func(t *testing.T, b *bank, tx *txn.Txn, crash func()) error{
		"active": func(t *testing.T, _ *bank, tx *txn.Txn, crash func()) error {
			crash()
			return tx.Commit(t.Context())
		},
		"prepare is on its way": func(t *testing.T, b *bank, tx *txn.Txn, crash func()) error {
			b.Block(b.Host("default"), b.Host("east"))
			committed := commitLater(t, tx)
			crash()
			return <-committed
		},
		"prepared": func(t *testing.T, b *bank, tx *txn.Txn, crash func()) error {
			committed, release := holdVote(t, b, tx, txn.Prepared)
			crash()
			release()
			return <-committed
		},
		"committed but not told": decided(txn.Prepared),
		"aborted but not told":   decided(txn.Aborted),
		"told but not confirmed": func(t *testing.T, b *bank, tx *txn.Txn, crash func()) error {
			committed, release := holdVote(t, b, tx, txn.Prepared)
			b.Block(b.Host("east"), b.Host("default"))
			release()
			err := <-committed
			if _, err := b.away.Read(t.Context(), tuple.Template{}); err != nil {
				t.Error(err)
			}
			crash()
			return err
		},
	}
	for step, run := range steps {
		for _, victim := range []string{"default", "east"} {
			t.Run(step+"/"+victim, func(t *testing.T) {
				withBank(t, func(t *testing.T, b *bank) {
					tx := b.begin()
					err := run(t, b, tx, func() {
						b.kill(victim)
						b.Heal()
						time.Sleep(time.Second)
						b.start(victim)
					})
					outcome := txn.Committed
					if step == "aborted but not told" {
						outcome = txn.Aborted
						wantError(t, err, txn.ErrCannotCommit)
					} else {
						must(t, err)
					}
					wantOutcome(t, tx, outcome)
					b.wantSettled(outcome == txn.Committed)
				}, site.OnDisk)
			})
		}
	}
}

func TestParticipantThatMissedTheAbortAsks(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		tx := b.begin()
		committed, release := holdVote(t, b, tx, txn.Aborted)
		b.kill("east")
		release()
		wantError(t, <-committed, txn.ErrCannotCommit)
		time.Sleep(2 * time.Minute)
		_, err := tx.State(t.Context())
		wantError(t, err, txn.ErrUnknown)
		b.start("east")
		time.Sleep(5 * time.Second)
		b.wantSettled(false)
	}, site.OnDisk)
}

func TestParticipantThatLostItsWorkAborts(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		tx := b.begin()
		b.kill("east")
		b.start("east")
		wantError(t, tx.Commit(t.Context()), txn.ErrCannotCommit)
		wantOutcome(t, tx, txn.Aborted)
		b.wantSettled(false)
	})
}

func TestUnpreparedWorkIsGivenUpWhenTheManagerIsGone(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		b.begin()
		b.kill("default")
		time.Sleep(30 * time.Second)
		if left := b.unfinished("east"); left != nil {
			t.Errorf("east still has %+v", left)
		}
	})
}

func TestPreparedWorkStaysInDoubtUntilResolved(t *testing.T) {
	withBank(t, func(t *testing.T, b *bank) {
		ctx, tx := t.Context(), b.begin()
		east := b.node.Store("east").Transactions()
		wantError(t, east.Resolve(ctx, tx.Ref().ID, txn.Committed), tuple.ErrInvalid)
		holdVote(t, b, tx, txn.Prepared)
		b.kill("default")
		time.Sleep(time.Second)
		b.start("default") // empty, in a new epoch
		time.Sleep(2 * time.Minute)
		_, err := tx.State(ctx)
		wantError(t, err, txn.ErrInDoubt)
		if left := b.unfinished("east"); len(left) != 1 || left[0].State != txn.Prepared {
			t.Fatalf("east lists %+v", left)
		}
		must(t, east.Resolve(ctx, tx.Ref().ID, txn.Committed))
		b.wantSettled(true)
		wantError(t, east.Resolve(ctx, tx.Ref().ID, txn.Committed), txn.ErrUnknown)
	})
}
