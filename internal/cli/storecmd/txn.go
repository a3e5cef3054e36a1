package storecmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/txn"
)

func (c Commands) Txn() *cobra.Command {
	return cli.Parent(&cobra.Command{Use: "txn", Short: "Inspect and settle a store's transactions"}, c.txnList(), c.txnResolve())
}

func (c Commands) txnList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the unfinished transactions that a store manages or takes part in",
		Example: "  djinn txn list --store east",
		Args:    cobra.NoArgs,
		RunE: cli.Listing(c.App, func(ctx context.Context, node *djinn.Node) ([]txn.Info, error) {
			return node.Transactions().List(ctx)
		}, "ID STATE MANAGER TUPLES PARTICIPANTS", func(t txn.Info) []string {
			manager := t.Ref.Manager.String()
			if t.Managed {
				manager = "this store"
			}
			return []string{t.Ref.ID.String(), string(t.State), manager, strconv.Itoa(t.Tuples), strconv.Itoa(len(t.Participants))}
		}),
	}
}

var txnOutcomes = map[string]txn.State{"commit": txn.Committed, "abort": txn.Aborted}

func (c Commands) txnResolve() *cobra.Command {
	return &cobra.Command{
		Use:   "resolve ID commit|abort",
		Short: "End a transaction whose manager or participant is gone for good",
		Long: `End a transaction in one store. A prepared transaction keeps its tuples locked
until its manager decides; if that manager will never return, decide in its place.
Choose what the other participants did: the wrong choice leaves the transaction half done.`,
		Example: "  djinn txn resolve 6f1c1d52-7d0e-4c39-9a41-0c8b5e2f7a10 abort --store east",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			idText, _, _ := strings.Cut(args[0], "@") // a whole reference starts with the ID
			id, err := uuid.Parse(idText)
			if err != nil {
				return cli.UsageError(cmd, fmt.Errorf("%q is not an ID, as 'djinn txn list' shows them", args[0]))
			}
			outcome, ok := txnOutcomes[args[1]]
			if !ok {
				return cli.UsageError(cmd, fmt.Errorf("%q is neither commit nor abort", args[1]))
			}
			node, err := c.Node(cmd.Context())
			if err != nil {
				return err
			}
			return node.Transactions().Resolve(cmd.Context(), id, outcome)
		},
	}
}
