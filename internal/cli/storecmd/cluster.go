package storecmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/store/admin"
	"github.com/djinn/djinn/internal/store/memberitem"
)

// withStore makes the RunE of a command that works on the one store that --store names.
func (c Commands) withStore(run func(ctx context.Context, store admin.Store, args []string) error) cli.RunE {
	return c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
		if len(c.Stores) > 1 {
			return fault.Invalidf("this command works on one store at a time, and --store names %d", len(c.Stores))
		}
		name := cmp.Or(strings.Join(c.Stores, ""), memberitem.DefaultName)
		return run(ctx, admin.Store{Client: node.Client, Name: name}, args)
	})
}

func (c Commands) Cluster() *cobra.Command {
	return cli.Parent(&cobra.Command{
		Use:   "cluster",
		Short: "Show and change the servers that keep a store",
		Long: `Show and change the servers that keep a store. Three members survive the loss of
one, and five the loss of two.

A SERVER is a host name, an address, or the start of an ID, as status shows them.`,
		Example: `  djinn serve --join               # on a second and a third machine
  djinn cluster status`,
	}, &cobra.Command{
		Use:     "status",
		Short:   "List a store's members and spares",
		Long:    "List a store's members and spares. The exit status is 3 if the store has no leader.",
		Example: "  djinn cluster status\n  djinn cluster status --store render --json",
		Args:    cobra.NoArgs,
		RunE:    c.withStore(c.clusterStatus),
	}, &cobra.Command{
		Use:     "add SERVER",
		Short:   "Make a member of a spare, and wait until it has caught up",
		Example: "  djinn cluster add pi-2",
		Args:    cobra.ExactArgs(1),
		RunE:    c.changeMembers(admin.Store.Add, "%s is member %s"),
	}, &cobra.Command{
		Use:     "remove SERVER",
		Short:   "Take a member out of the store, running or not",
		Example: "  djinn cluster remove pi-2",
		Args:    cobra.ExactArgs(1),
		RunE:    c.changeMembers(admin.Store.Remove, "removed member %[2]s on %[1]s"),
	}, &cobra.Command{
		Use:   "recover SERVER",
		Short: "Restart a store from one survivor, after its majority is lost for good",
		Long: `Make SERVER the only member of a store whose majority is lost for good.

Writes that never reached SERVER are lost. A new epoch begins, which ends all
sessions, claims and locks. Make sure that the other members are really down:
if they are only cut off, they go on granting locks until they meet SERVER again.
Then they stop, and 'djinn cluster retire' can move their tuples over.`,
		Example: "  djinn cluster recover pi-1",
		Args:    cobra.ExactArgs(1),
		RunE:    c.withStore(c.clusterRecover),
	}, c.clusterRetire())
}

func (c Commands) clusterStatus(ctx context.Context, store admin.Store, _ []string) error {
	status, err := store.Status(ctx)
	if err == nil {
		err = c.Out.Record(status, storeHeading(status))
	}
	if err == nil && !c.JSON {
		err = cli.PrintList(c.Out, withRetired(status), "HOST ADDRESS ROLE STATE ID VERSION", func(m admin.Member) []string {
			return []string{m.Host, m.Addr, string(m.Role), memberState(m), m.ID.String(), memberVersion(m)}
		})
	}
	if err != nil {
		return err
	}
	for _, p := range status.Problems {
		cli.Note("%s", p)
	}
	if outage := status.Outage(); outage != nil && status.Available {
		cli.Note("%s", outage)
	}
	return status.Err()
}

// withRetired lists the members and spares, and then the retired data, as rows of one table.
func withRetired(status admin.Status) []admin.Member {
	rows := slices.Clone(status.Members)
	for _, r := range status.Retired {
		state := "not settled"
		if r.Settled {
			state = "data kept"
		}
		rows = append(rows, admin.Member{ID: r.ID, Host: r.Host, Addr: r.Addr, Role: "retired", Reachable: true, Problem: state})
	}
	return rows
}

func storeHeading(s admin.Status) string {
	heading := fmt.Sprintf("store %s, ID %s, epoch %d", s.Name, s.ID, s.Epoch)
	if s.Version != 0 {
		heading += fmt.Sprintf(", version %d", s.Version)
	}
	if s.Provisional {
		heading += ", not yet written"
	}
	if s.Memory {
		heading += ", in memory"
	}
	return heading
}

func memberVersion(m admin.Member) string {
	if m.Version == 0 {
		return "-"
	}
	return strconv.FormatUint(uint64(m.Version), 10)
}

func memberState(m admin.Member) string {
	switch {
	case !m.Reachable:
		return "unreachable"
	case m.Problem != "":
		return m.Problem
	case m.Lagging() && m.LagSeconds > 0:
		return fmt.Sprintf("%d entries behind (%.0f s)", m.Behind, m.LagSeconds)
	case m.Lagging():
		return strconv.FormatUint(m.Behind, 10) + " entries behind"
	}
	return "ok"
}

// changeMembers makes the RunE of add or remove. The report is a format for the member's host and ID.
func (c Commands) changeMembers(change func(admin.Store, context.Context, string) (admin.Member, error), report string) cli.RunE {
	return c.withStore(func(ctx context.Context, store admin.Store, args []string) error {
		member, err := change(store, ctx, args[0])
		if err != nil {
			return err
		}
		err = c.Out.Record(member, fmt.Sprintf(report, member.Host, member.ID))
		if status, err := store.Status(ctx); err == nil && status.Voters() == 2 {
			cli.Note("with two members the store stops if either does; add a third")
		}
		return err
	})
}

func (c Commands) clusterRecover(ctx context.Context, store admin.Store, args []string) error {
	status, err := store.Recover(ctx, args[0])
	if err != nil {
		return err
	}
	defer cli.Note("the store has one member now; 'djinn serve --join%s' on another machine, or 'djinn cluster add SERVER%[1]s' for a spare, adds one",
		memberitem.StoreFlag(status.Name))
	return c.Out.Record(status, "recovered "+storeHeading(status))
}
