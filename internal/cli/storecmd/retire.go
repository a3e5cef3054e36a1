package storecmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/store/admin"
)

func (c Commands) clusterRetire() *cobra.Command {
	var options admin.RetireOptions
	var backup string
	cmd := &cobra.Command{
		Use:   "retire SERVER|ID",
		Short: "Settle two stores of one name: stop one for good, and keep its data",
		Long: `Stop one of two stores that share a name, for good. Name it by one of its servers,
or by the start of its ID. Its servers become spares, its locks and claims end,
and running programs go on with the other store. Its data stays on disk.

A store that has stopped because a restore or a recovery took its place is settled
in the same way. With --move, only the tuples that the other has never had go over.

The command is safe to repeat: after an interruption it moves no tuple twice.`,
		Example: "  djinn cluster retire laptop --move\n  djinn cluster retire 3f2a91c0 --backup old.djinn",
		Args:    cobra.ExactArgs(1),
		RunE: c.withStore(func(ctx context.Context, store admin.Store, args []string) error {
			if backup != "" {
				options.Backup = func(write func(io.Writer) error) error { return saveBackup(backup, write) }
			}
			result, err := store.Retire(ctx, args[0], options)
			if err != nil {
				return err
			}
			report := fmt.Sprintf("retired store %s, epoch %d, on %s", result.Retired.Store, result.Retired.Epoch, result.Retired.Host)
			if options.Move {
				report += fmt.Sprintf("; tuples moved: %d", result.Tuples)
			}
			if result.Before > 0 {
				report += fmt.Sprintf(", and %d before", result.Before)
			}
			return c.Out.Record(result, report)
		}),
	}
	cmd.Flags().BoolVar(&options.Move, "move", false, "write its tuples and messages to the store that stays")
	cmd.Flags().StringVar(&backup, "backup", "", "also save all that it holds to this `FILE`")
	return cmd
}
