package storecmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/space"
)

// shortestIDPrefix keeps a short name from being taken for the start of an ID.
const shortestIDPrefix = 4

func (c Commands) Locks() *cobra.Command {
	return &cobra.Command{
		Use:   "locks [PREFIX]",
		Short: "List who holds locks and devices, and who waits",
		Long: `List the holders and waiters of every lock and reserved device, or of those whose
names start with PREFIX. The lock of a device is called device:ID.`,
		Example: `  djinn locks
  djinn locks scope
  djinn locks device:      # reservations only`,
		Args: cobra.MaximumNArgs(1),
		RunE: c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
			rows, err := locksTitled(ctx, node, strings.Join(args, ""))
			if err != nil {
				return err
			}
			return cli.PrintList(c.Out, rows, "LOCK STATE NAME HOST SINCE UNTIL", func(row space.LockInfo) []string {
				state := row.State
				if row.Place > 0 {
					state += fmt.Sprintf(" (%d)", row.Place)
				}
				return []string{lockTitle(row), state, row.Name, row.Host, localTime(row.Since), localTime(row.Until)}
			})
		}),
	}
}

// locksTitled returns the rows whose lock's name or title starts with prefix.
func locksTitled(ctx context.Context, node *djinn.Node, prefix string) ([]space.LockInfo, error) {
	rows, err := node.Store().Locks(ctx, prefix)
	if err != nil || strings.HasPrefix(wire.DevicePrefix, prefix) || strings.HasPrefix(prefix, wire.DevicePrefix) {
		return rows, err
	}
	devices, err := node.Store().Locks(ctx, wire.DevicePrefix)
	return append(rows, slices.DeleteFunc(devices, func(row space.LockInfo) bool { return !strings.HasPrefix(lockTitle(row), prefix) })...), err
}

// lockTitle is the name by which people know a row's lock, or what a waiter wants.
func lockTitle(row space.LockInfo) string {
	return cmp.Or(row.DeviceName, row.Lock, strings.Join(row.Wants, " + "))
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func (c Commands) Unlock() *cobra.Command {
	var now bool
	cmd := &cobra.Command{
		Use:   "unlock NAME",
		Short: "Free a lock or a reserved device by force",
		Long: `Take a lock from its holder. NAME is a lock's, or a reserved device's name or ID. All the
devices of its reservation go with it. If nobody holds it, the status is 1.

The holder is told, and its command is ended. The next in line gets the lock when the
holder has stopped, or if it cannot be reached, when its lease is over. A device that
was reserved with --for is free at once.`,
		Example: `  djinn unlock nightly
  djinn unlock scope-2`,
		Args: cobra.ExactArgs(1),
		RunE: c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
			held, err := findLock(ctx, node, args[0])
			if err == nil {
				held, err = node.Store().Revoke(ctx, space.Revocation{Lock: held.Lock, Token: held.Token, Now: now})
			}
			if err != nil {
				return err
			}
			text := fmt.Sprintf("took %s from %s", lockTitle(held), wire.Who(held.Name, held.Host))
			switch {
			case held.State == wire.LockFree:
			case held.Until.IsZero():
				text += "; its lease has no end, so if it does not let go, add --now"
			default:
				text += "; it is free once that has stopped, and by " + localTime(held.Until) + " at the latest"
			}
			return c.Out.Record(held, text)
		}),
	}
	cmd.Flags().BoolVar(&now, "now", false, "do not wait for the holder, which may still be at work; only the fencing token protects")
	return cmd
}

// findLock returns the row of the lock that a user means. If it lists none, the row has just the name.
func findLock(ctx context.Context, node *djinn.Node, name string) (space.LockInfo, error) {
	if name == "" {
		return space.LockInfo{}, fault.Invalidf("the name is empty")
	}
	rows, err := node.Store().Locks(ctx, name)
	if err != nil || len(rows) > 0 && rows[0].Lock == name {
		return append(rows, space.LockInfo{})[0], err
	}
	rows, err = node.Store().Locks(ctx, wire.DevicePrefix)
	rows = slices.DeleteFunc(rows, func(row space.LockInfo) bool {
		byID := len(name) >= shortestIDPrefix && strings.HasPrefix(row.Device.String(), strings.ToLower(name))
		return row.Device == uuid.Nil || row.DeviceName != name && !byID
	})
	if len(rows) > 1 {
		return space.LockInfo{}, fault.Errorf(lookup.ErrAmbiguous, "%d reserved devices match %q, so give an ID:\n%s", len(rows), name,
			strings.Join(collect.Map(rows, func(row space.LockInfo) string { return row.Device.String() + "  " + wire.Who(row.Name, row.Host) }), "\n"))
	}
	return append(rows, space.LockInfo{Lock: name})[0], err
}
