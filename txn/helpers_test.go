package txn_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/uuid"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/site"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
	"github.com/djinn/djinn/txn"
)

type Coin struct{ Value int }

// A bank has one coin in the store "default", which manages transactions, and none in "east".
type bank struct {
	*site.Site
	t          *testing.T
	servers    map[string]*server.Server
	options    []func(*server.Config)
	node       *djinn.Node
	home, away *space.Typed[Coin]
}

func withBank(t *testing.T, test func(*testing.T, *bank), options ...func(*server.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bank{Site: site.New(t), t: t, servers: map[string]*server.Server{}, options: options}
		b.start("default")
		b.start("east")
		b.node = b.Node("teller")
		b.home, b.away = space.Of[Coin](b.node.Space("coins")), space.Of[Coin](b.node.Store("east").Space("coins"))
		must(t, b.home.Write(t.Context(), Coin{1}))
		must(t, b.away.Write(t.Context()))
		test(t, b)
	})
}

// start runs a store on the host of its name.
func (b *bank) start(store string) {
	b.servers[store] = b.Server(store, append(b.options, func(c *server.Config) { c.Store.Name = store })...)
}

func (b *bank) kill(store string) { b.Kill(store, b.servers[store]) }

func (b *bank) transfer(ctx context.Context, tx *txn.Txn) error {
	coin, err := b.home.In(tx).TryTake(ctx, tuple.Template{})
	if err != nil {
		return err
	}
	return b.away.In(tx).Write(ctx, coin)
}

// begin returns a transaction that has made the transfer.
func (b *bank) begin(options ...txn.Option) *txn.Txn {
	b.t.Helper()
	tx, err := b.node.Transactions().Begin(b.t.Context(), options...)
	must(b.t, err)
	must(b.t, b.transfer(b.t.Context(), tx))
	return tx
}

func (b *bank) unfinished(store string) []txn.Info {
	b.t.Helper()
	infos, err := b.Node("auditor").Store(store).Transactions().List(b.t.Context())
	must(b.t, err)
	return infos
}

// wantSettled checks where the coin is, and that no transaction is left.
func (b *bank) wantSettled(moved bool) {
	b.t.Helper()
	auditor := b.Node("auditor")
	for store, has := range map[string]bool{"default": !moved, "east": moved} {
		n, err := auditor.Store(store).Space("coins").Count(b.t.Context())
		if must(b.t, err); n > 1 || has != (n == 1) {
			b.t.Errorf("%s has %d coins", store, n)
		}
		if left := b.unfinished(store); left != nil {
			b.t.Errorf("%s still has %+v", store, left)
		}
	}
}

// A witness is a participant that votes as it is told to, and records what it hears.
type witness struct {
	id        uuid.UUID
	vote      txn.State
	onPrepare func()
	onCommit  func() error

	mu    sync.Mutex
	calls []string
}

func (b *bank) join(tx *txn.Txn, w *witness) *witness {
	b.t.Helper()
	node := b.Node("service")
	reg, err := node.Register(b.t.Context(), lookup.Item{ID: uuid.New(), Types: []string{"ledger"}}, lookup.Handler(txn.Methods(w)))
	must(b.t, err)
	var ref txn.Ref
	must(b.t, ref.UnmarshalText([]byte(tx.Ref().String())))
	w.id = reg.ID()
	must(b.t, node.Transactions().Resume(ref).Join(b.t.Context(), w.id, 1))
	return w
}

func (w *witness) record(call string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, call)
}

func (w *witness) Prepare(context.Context, txn.Ref) (txn.State, error) {
	if w.record("prepare"); w.onPrepare != nil {
		w.onPrepare()
	}
	if w.vote == "" {
		return "", txn.ErrUnknown
	}
	return w.vote, nil
}

func (w *witness) Commit(context.Context, txn.Ref) error {
	if w.record("commit"); w.onCommit != nil {
		return w.onCommit()
	}
	return nil
}

func (w *witness) Abort(context.Context, txn.Ref) error {
	w.record("abort")
	return nil
}

// wantHeard ignores repeats.
func (w *witness) wantHeard(t *testing.T, calls ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := slices.Compact(slices.Clone(w.calls)); !slices.Equal(got, calls) {
		t.Errorf("the participant heard %v, want %v", got, calls)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

func wantOutcome(t *testing.T, tx *txn.Txn, want txn.State) {
	t.Helper()
	if got, err := tx.Wait(t.Context()); got != want {
		t.Fatalf("the outcome is %q, %v; want %s", got, err, want)
	}
}

func commitLater(t *testing.T, tx *txn.Txn) <-chan error {
	done := make(chan error, 1)
	go func() { done <- tx.Commit(t.Context()) }()
	synctest.Wait()
	return done
}
