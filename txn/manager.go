package txn

import (
	"context"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/store/client"
	"github.com/djinn/djinn/internal/store/wire"
)

// A Manager is the transaction service of one store. Get one from Node.Transactions.
type Manager client.Rows

func (m *Manager) store() *client.Client { return (*client.Rows)(m).First() }

// Begin starts a transaction. End it with Commit or Abort.
func (m *Manager) Begin(ctx context.Context, opts ...Option) (*Txn, error) {
	var o options
	for _, option := range opts {
		option(&o)
	}
	hold, err := m.store().Hold(ctx, wire.Op{Kind: wire.Begin, Txn: uuid.New(), Term: o.term})
	if err != nil {
		return nil, err
	}
	return newTxn(m.store(), hold.Reply.More().Ref, o.term, hold), nil
}

// Transact runs f in a new transaction, once. It commits if f returns nil, and
// aborts if f fails or panics. The context that f gets ends if the transaction's
// lease is lost. Before it returns, Transact waits briefly for every participant
// to hear the outcome, so that what follows normally sees the effects.
func (m *Manager) Transact(ctx context.Context, f func(ctx context.Context, tx *Txn) error, opts ...Option) error {
	tx, err := m.Begin(ctx, opts...)
	if err != nil {
		return err
	}
	committed := false
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.store().Timeout())
		defer cancel()
		// If the abort does not get through, the lease does the job.
		if committed || tx.Abort(ctx) == nil {
			_, _ = tx.Wait(ctx)
		}
	}()

	working, stop := tx.hold.Context(ctx, ErrNotActive)
	defer stop()
	if err := f(working, tx); err != nil {
		return err
	}
	err = tx.Commit(ctx)
	committed = err == nil
	return err
}

// Resume returns a transaction that another process began, whichever store manages it.
func (m *Manager) Resume(ref Ref) *Txn {
	return newTxn(m.store().Pool().Client(ref.Manager.String()), wire.Ref(ref), 0, nil)
}

// Info describes an unfinished transaction.
type Info struct {
	Ref Ref `json:"ref"`
	// State is this store's view. Prepared means that it waits for another store's decision.
	State State `json:"state"`
	// Managed says that this store is the manager.
	Managed bool `json:"managed"`
	// Tuples counts the tuples that it has written or locked in this store.
	Tuples int `json:"tuples"`
	// Participants are the IDs of the stores and services that have yet to hear the outcome.
	Participants []uuid.UUID `json:"participants"`
}

// List returns the unfinished transactions that the store manages or takes part in.
func (m *Manager) List(ctx context.Context) ([]Info, error) {
	reply, err := m.store().Query(ctx, wire.Op{Kind: wire.Transactions})
	var infos []Info
	for _, t := range reply.More().Transactions {
		info := Info{Ref: Ref(t.Ref), State: State(t.State), Managed: t.Managed, Tuples: t.Tuples, Participants: []uuid.UUID{}}
		for _, p := range t.Participants {
			info.Participants = append(info.Participants, p.ID)
		}
		infos = append(infos, info)
	}
	return infos, err
}

// Resolve is for operators. It ends a transaction in this store as Committed or
// Aborted: one that is prepared and whose manager is gone for good, one that is
// undecided (as Aborted only), or one whose decision a lost participant will never
// confirm. The wrong choice leaves a transaction half done.
func (m *Manager) Resolve(ctx context.Context, id uuid.UUID, outcome State) error {
	_, err := m.store().Do(ctx, wire.Op{Kind: wire.Resolve, Txn: id, State: wire.State(outcome)})
	return err
}
