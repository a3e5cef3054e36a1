package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/host"
	"github.com/djinn/djinn/internal/store/memberitem"
	"github.com/djinn/djinn/server"
)

func init() {
	commands = append(commands, clusterCommand)
	serveFlags = append(serveFlags, storeServeFlags)
}

func storeServeFlags(a *app, flags *pflag.FlagSet, config *server.Config) func() error {
	c := &config.Store
	flags.BoolVar(&c.Join, "join", false, "become another member of the group's store, and never create one")
	flags.BoolVar(&c.Off, "no-store", false, "leave the store to other servers")
	flags.IntVar(&c.MaxBytes, "max-store-bytes", 0, "cap what the store holds at `N` bytes (default 1 GiB)")
	flags.IntVar(&c.MaxWaiters, "max-store-waiters", 0, "cap the store's blocked calls at `N` (default 100,000)")
	flags.IntVar(&c.MaxLeases, "max-store-leases", 0, "cap the store's leases at `N` (default 1,000,000)")
	return func() error {
		if len(a.stores) > 0 {
			c.Name = a.stores[0] // of a spread space, the first is this machine's own
		}
		switch {
		case c.Off && c.Join:
			return fault.Invalidf("--join and --no-store cannot be used together")
		case min(c.MaxBytes, c.MaxWaiters, c.MaxLeases) < 0:
			return fault.Invalidf("a --max-store limit cannot be negative")
		case c.Off:
			return nil
		}
		return host.Check(c.Name, c.Join, config.Memory)
	}
}

// oneStore returns the store that --store names.
func (a *app) oneStore(ctx context.Context) (admin.Store, error) {
	name := memberitem.DefaultName
	if len(a.stores) > 1 {
		return admin.Store{}, fault.Invalidf("this command works on one store at a time, and --store names %d", len(a.stores))
	} else if len(a.stores) == 1 {
		name = a.stores[0]
	}
	node, err := a.node(ctx)
	if err != nil {
		return admin.Store{}, err
	}
	return admin.Store{Client: node.Client, Name: name}, nil
}

// withStore makes the RunE of a command that works on one store.
func (a *app) withStore(run func(ctx context.Context, store admin.Store, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store, err := a.oneStore(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), store, args)
	}
}

func clusterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Show and change the servers that keep a store",
		Long: `Show and change the servers that keep a store. Three members survive the loss of
one, and five the loss of two.

A SERVER is a host name, an address, or the start of an ID, as status shows them.`,
		Example: `  djinn serve --join               # on a second and a third machine
  djinn cluster status`,
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "List a store's members and spares",
		Long:    "List a store's members and spares. The exit status is 3 if the store has no leader.",
		Example: "  djinn cluster status\n  djinn cluster status --store render --json",
		Args:    cobra.NoArgs,
		RunE:    a.withStore(a.clusterStatus),
	}, &cobra.Command{
		Use:     "add SERVER",
		Short:   "Make a member of a spare, and wait until it has caught up",
		Example: "  djinn cluster add pi-2",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withStore(a.clusterAdd),
	}, &cobra.Command{
		Use:     "remove SERVER",
		Short:   "Take a member out of the store, running or not",
		Example: "  djinn cluster remove pi-2",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withStore(a.clusterRemove),
	}, &cobra.Command{
		Use:   "recover SERVER",
		Short: "Restart a store from one survivor, after its majority is lost for good",
		Long: `Make SERVER the only member of a store whose majority is lost for good.

Writes that never reached SERVER are lost. A new epoch begins, which ends all
sessions, claims and locks. Make sure that the other members are really down:
if they are only cut off, they carry on as a second store.`,
		Example: "  djinn cluster recover pi-1",
		Args:    cobra.ExactArgs(1),
		RunE:    a.withStore(a.clusterRecover),
	})
	return cmd
}

func (a *app) clusterStatus(ctx context.Context, store admin.Store, _ []string) error {
	status, err := store.Status(ctx)
	if err == nil {
		err = a.out.record(status, storeHeading(status))
	}
	if err == nil && !a.json {
		err = printList(a.out, status.Members, []string{"HOST", "ADDRESS", "ROLE", "STATE", "ID"}, func(m admin.Member) []string {
			return []string{m.Host, m.Addr, string(m.Role), memberState(m), m.ID.String()}
		})
	}
	if err != nil {
		return err
	}
	return status.Err()
}

func storeHeading(s admin.Status) string {
	heading := fmt.Sprintf("store %s, ID %s, epoch %d", s.Name, s.ID, s.Epoch)
	if s.Provisional {
		heading += ", not yet written"
	}
	if s.Memory {
		heading += ", in memory"
	}
	return heading
}

func memberState(m admin.Member) string {
	const lag = 16 // a busy follower is always a few entries behind
	switch {
	case !m.Reachable:
		return "unreachable"
	case m.Problem != "":
		return m.Problem
	case m.Behind > lag:
		return strconv.FormatUint(m.Behind, 10) + " entries behind"
	}
	return "ok"
}

func (a *app) clusterAdd(ctx context.Context, store admin.Store, args []string) error {
	member, err := store.Add(ctx, args[0])
	if err != nil {
		return err
	}
	defer warnOfTwoMembers(ctx, store)
	return a.out.record(member, fmt.Sprintf("%s is member %s", member.Host, member.ID))
}

func (a *app) clusterRemove(ctx context.Context, store admin.Store, args []string) error {
	member, err := store.Remove(ctx, args[0])
	if err != nil {
		return err
	}
	defer warnOfTwoMembers(ctx, store)
	return a.out.record(member, fmt.Sprintf("removed member %s on %s", member.ID, member.Host))
}

func warnOfTwoMembers(ctx context.Context, store admin.Store) {
	if status, err := store.Status(ctx); err == nil && status.Voters() == 2 {
		note("with two members the store stops if either does; add a third")
	}
}

func (a *app) clusterRecover(ctx context.Context, store admin.Store, args []string) error {
	status, err := store.Recover(ctx, args[0])
	if err != nil {
		return err
	}
	return a.out.record(status, "recovered "+storeHeading(status))
}
