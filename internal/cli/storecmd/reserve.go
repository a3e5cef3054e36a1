package storecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/space"
)

type reserveFlags struct {
	holderFlags
	count      int
	id, extend string
	booking    time.Duration
}

func (c Commands) Reserve() *cobra.Command {
	flags := reserveFlags{count: 1}
	cmd := &cobra.Command{
		Use:   "reserve TYPE [COND]... [+ TYPE [COND]...]... [flags] -- CMD...",
		Short: "Run a command with the sole use of a device that matches",
		Long: `Wait for any free service that matches, run CMD, and free it. Waiters are served in
order, and a device that appears later counts. Several devices, with + between them
or with --count, are granted all at once or not at all.

CMD gets DJINN_ADDR, DJINN_ID, DJINN_NAME and DJINN_ITEM (as JSON) for the first device,
the same with _1, _2 and so on for each, and a fencing token in DJINN_FENCE.

If a device goes, or the reservation is lost as a lock can be, CMD is ended and the
status is 5. If --wait passes first, the status is 1. A reserve inside CMD that could
never be served is refused: ask for both devices at once.

With --for there is no command: the devices stay reserved for that long, or until
'djinn unlock'.

` + cli.ConditionHelp,
		Example: `  djinn reserve scope 'bw>=500' --as nightly-ci --wait 1h -- ./measure
  djinn reserve scope + psu 'volts>=24' -- ./sweep
  djinn reserve scope name=scope-2 --for 2h --as calibration
  djinn reserve --extend scope-2 --for 30m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			args, command, err := cli.SplitCommand(cmd, args)
			switch extending := cmd.Flags().Changed("extend"); {
			case err != nil:
				return err
			case (command == nil) == (flags.booking == 0):
				return cli.UsageError(cmd, errors.New("give either a command after --, or --for"))
			case extending && (len(args) > 0 || command != nil):
				return cli.UsageError(cmd, errors.New("--extend takes only a device's name or ID, and --for"))
			case extending:
				return c.extend(cmd.Context(), flags.extend, flags.booking)
			}
			templates, err := flags.templates(args)
			if err != nil {
				return cli.UsageError(cmd, err)
			}
			return c.reserve(cmd.Context(), templates, flags, command)
		},
	}
	flags.declare(cmd.Flags(), "the devices are", "the user's")
	cmd.Flags().Var(cli.Count(&flags.count), "count", "reserve this many of each kind")
	cmd.Flags().StringVar(&flags.id, "id", "", "only the item with this `UUID`")
	cmd.Flags().Var(cli.Lease(&flags.booking, 0), "for", "keep the devices this long, with no command")
	cmd.Flags().StringVar(&flags.extend, "extend", "", "give a new --for, counted from now, to the reservation of this `DEVICE`")
	return cmd
}

// templates reads the arguments, and returns one template for each device.
func (f reserveFlags) templates(args []string) (templates []lookup.Template, err error) {
	if f.count > wire.MaxWants {
		return nil, fault.Limit("devices in one reservation", f.count, wire.MaxWants)
	}
	var id uuid.UUID
	if f.id != "" {
		if id, err = uuid.Parse(f.id); err != nil || id == uuid.Nil || f.count > 1 || slices.Contains(args, "+") {
			return nil, errors.New("--id takes the whole UUID of one device")
		}
	}
	for rest := append(slices.Clone(args), "+"); len(rest) > 0; {
		end := slices.Index(rest, "+")
		if id == uuid.Nil && (end == 0 || rest[0] == "") {
			return nil, errors.New("give a type or a condition for each device")
		}
		query, err := cli.ParseQuery(rest[:end])
		template := query.Items().WithID(id)
		if err = cmp.Or(err, template.Err()); err != nil {
			return nil, err
		}
		templates, rest = append(templates, slices.Repeat([]lookup.Template{template}, f.count)...), rest[end+1:]
	}
	return templates, nil
}

func (c Commands) reserve(ctx context.Context, templates []lookup.Template, flags reserveFlags, args []string) error {
	command := child.Command{Args: args, Grace: flags.grace}
	if args != nil {
		if err := command.Check(); err != nil {
			return err
		}
	}
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	explain := cli.WatchKeyboard()
	for _, template := range slices.CompactFunc(slices.Clone(templates), func(a, b lookup.Template) bool { return a.String() == b.String() }) {
		cli.NoteVersions(ctx, node, template)
	}
	r, err := c.awaitDevices(ctx, node, flags.wait, reserve.Request{
		Devices: templates, As: cmp.Or(flags.as, os.Getenv("USER"), network.From(ctx).Hostname()), Lease: flags.lease, OnWait: notePlace,
	})
	if err = explain(err); errors.Is(err, wire.ErrDeadlock) {
		return fmt.Errorf("%w\nas in 'djinn reserve scope + psu -- CMD', or with --count 2", err)
	} else if err != nil {
		return err
	}
	if args == nil {
		rows, err := r.Book(ctx, flags.booking)
		if err != nil {
			return err
		}
		bookings := make([]shape.ReservedItem, len(rows))
		for i := range rows {
			bookings[i] = shape.ReservedItem{Item: r.Items[i], Reserved: &rows[i]}
		}
		return cli.PrintList(c.Out, bookings, "NAME ADDRESS ID UNTIL", func(b shape.ReservedItem) []string {
			return []string{b.Name, firstAddr(b.Item), b.ID.String(), localTime(b.Reserved.Until)}
		})
	}
	if command.Env, err = deviceVariables(r.Items); err != nil {
		return err
	}
	names := strings.Join(collect.Map(r.Items, func(item lookup.Item) string { return item.Name }), ", ")
	return runLocked(ctx, heldLock{r, r.Release, "the reservation of " + names, flags.lease / 10}, command)
}

func (c Commands) awaitDevices(ctx context.Context, node *djinn.Node, wait time.Duration, request reserve.Request) (*reserve.Reservation, error) {
	if wait == 0 {
		return reserve.TryAcquire(ctx, node, request)
	}
	c.MentionMissingServer(ctx)
	ctx, cancel := cli.Within(ctx, wait)
	defer cancel()
	return reserve.Acquire(ctx, node, request)
}

func (c Commands) extend(ctx context.Context, device string, d time.Duration) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	held, err := findLock(ctx, node, device)
	if err != nil {
		return err
	}
	rows, err := reserve.Extend(ctx, node, held.Lock, d)
	if err != nil {
		return err
	}
	return cli.PrintList(c.Out, rows, "NAME ID UNTIL", func(row space.LockInfo) []string {
		return []string{lockTitle(row), row.Device.String(), localTime(row.Until)}
	})
}

func firstAddr(item lookup.Item) string { return append(item.Addrs(""), "")[0] }

func deviceVariables(items []lookup.Item) (env []string, err error) {
	for i, item := range items {
		line, err := shape.Line(item)
		if err != nil {
			return nil, err
		}
		for _, v := range [][2]string{{"ADDR", firstAddr(item)}, {"ID", item.ID.String()}, {"NAME", item.Name}, {"ITEM", strings.TrimSpace(string(line))}} {
			if env = append(env, fmt.Sprintf("DJINN_%s_%d=%s", v[0], i+1, v[1])); i == 0 {
				env = append(env, "DJINN_"+v[0]+"="+v[1])
			}
		}
	}
	return env, nil
}
