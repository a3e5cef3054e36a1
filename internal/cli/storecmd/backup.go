package storecmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/internal/store/admin"
)

func (c Commands) Backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running store's spaces, registers and mailboxes",
		Long: `Save a running store as it is at one moment. FILE is replaced only once the new
backup is whole and on disk. With - the backup goes to stdout.`,
		Example: "  djinn backup store.djinn\n  djinn backup - | gzip > store.djinn.gz",
		Args:    cobra.ExactArgs(1),
		RunE: c.withStore(func(ctx context.Context, store admin.Store, args []string) error {
			var status admin.Status
			write := func(w io.Writer) (err error) {
				data, _ := w.(*os.File)
				progress := cli.StartProgress(data, cli.BytesOf(nil, "saved"))
				defer progress.Stop()
				status, err = store.Backup(ctx, io.MultiWriter(w, progress))
				return err
			}
			if args[0] == "-" {
				return write(os.Stdout)
			}
			if err := saveBackup(args[0], write); err != nil {
				return err
			}
			return c.Out.Record(status, fmt.Sprintf("saved store %s to %s", status.Name, args[0]))
		}),
	}
}

// saveBackup replaces the file at path, once what write gives is whole and on disk.
func saveBackup(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Invalidf("%s is not a plain file; use - for stdout", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fault.Invalidf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	_ = statedir.SyncDir(filepath.Dir(path)) // Some network shares cannot, and the backup is whole all the same.
	return nil
}

func (c Commands) Restore() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace a running store's contents with a backup",
		Long: `Replace the contents of a running store, which must have one member, with a backup.
With - the backup comes from stdin.

A new epoch begins: sessions, claims and locks end, and fencing tokens go on rising.
If the store that the backup came from runs again, it stops when it sees this one.`,
		Example: "  djinn serve &\n  djinn restore store.djinn",
		Args:    cobra.ExactArgs(1),
		RunE: c.withStore(func(ctx context.Context, store admin.Store, args []string) (err error) {
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return fault.Invalidf("%w", err)
				}
				defer file.Close()
			}
			progress := cli.StartProgress(file, cli.BytesOf(file, "sent"))
			status, err := store.Restore(ctx, io.TeeReader(file, progress), force)
			if progress.Stop(); err != nil {
				return fmt.Errorf("restoring %s: %w", args[0], err)
			}
			return c.Out.Record(status, "restored "+storeHeading(status))
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace a store that has been written to")
	return cmd
}
