package storecmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/leasing"
)

func (c Commands) Mailbox() *cobra.Command {
	return cli.Parent(&cobra.Command{
		Use:   "mailbox",
		Short: "Keep messages and events for programs that are not always there",
		Example: `  djinn mailbox create door
  djinn mailbox send door Open '{"who":"ann"}'
  djinn mailbox subscribe door printers lookup printer
  djinn mailbox read door --all`,
	}, c.mailboxCreate(), c.mailboxSend(), c.mailboxRead(), c.mailboxDelete(),
		c.mailboxList(), c.mailboxSubscribe(), c.mailboxUnsubscribe())
}

// onMailbox makes a RunE of a command whose first argument names a mailbox. Run gets the others.
func (c Commands) onMailbox(run func(ctx context.Context, box *mailbox.Mailbox, args []string) error) cli.RunE {
	return c.WithNode(func(ctx context.Context, node *djinn.Node, args []string) error {
		return run(ctx, node.Mailbox(args[0]), args[1:])
	})
}

func (c Commands) mailboxCreate() *cobra.Command {
	var lease time.Duration
	capacity := mailbox.DefaultCapacity
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a mailbox, or renew one and keep what it holds",
		Args:  cobra.ExactArgs(1),
		RunE: c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
			return box.Create(ctx, mailbox.Lease(lease), mailbox.Capacity(capacity))
		}),
	}
	cmd.Flags().Var(cli.Lease(&lease, leasing.Forever), "lease", "delete it after this long, unless it is created again")
	cmd.Flags().Var(cli.Count(&capacity), "capacity", "the most messages that it holds")
	return cmd
}

func (c Commands) mailboxDelete() *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a mailbox, with its messages and subscriptions",
		Args:  cobra.ExactArgs(1),
		RunE:  c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error { return box.Delete(ctx) }),
	}
}

func (c Commands) mailboxList() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the mailboxes and their subscriptions",
		Args:  cobra.NoArgs,
		RunE: cli.Listing(c.App, func(ctx context.Context, node *djinn.Node) ([]shape.PrintedMailbox, error) {
			boxes, err := node.Mailboxes(ctx)
			return collect.Map(boxes, shape.PrintedMailboxOf), err
		}, "MAILBOX MESSAGES CLAIMED READERS LEASE SUBSCRIPTIONS", mailboxRow),
	}
}

func mailboxRow(box shape.PrintedMailbox) []string {
	lease := "forever"
	if box.Remaining > 0 {
		lease = box.Remaining.Round(time.Second).String()
	}
	var subscriptions []string
	for _, s := range box.Subscriptions {
		text := s.Name + ": " + s.Source
		if !s.Active {
			text += " (waiting)"
		}
		subscriptions = append(subscriptions, text)
	}
	return []string{box.Name, strconv.Itoa(box.Messages), strconv.Itoa(box.Claimed), strconv.Itoa(box.Readers), lease, strings.Join(subscriptions, "; ")}
}

func (c Commands) mailboxSubscribe() *cobra.Command {
	var filter string
	cmd := &cobra.Command{
		Use:   "subscribe NAME SUBSCRIPTION space|lookup|events|subject ...",
		Short: "Have the store deliver events to a mailbox, whether or not anyone reads",
		Long: `Have the store deliver events to a mailbox, whether or not anyone reads.
SUBSCRIPTION is a name of your choice. The source is one of:

  space SPACE [TUPLE-TYPE] [COND]...   a copy of each matching tuple that is written
  lookup [TYPE] [COND]...              services that come, change and go
  events EVENTS TYPE [COND]...         the events called EVENTS of one service
  subject PATTERN                      the messages of the bus that match

` + cli.ConditionHelp,
		Example: `  djinn mailbox subscribe door done space render Image
  djinn mailbox subscribe door printers lookup printer 'ppm>=20'
  djinn mailbox subscribe door bell events Rings doorbell
  djinn mailbox subscribe door alarms subject 'alarm.>'`,
		Args: cobra.MinimumNArgs(3),
	}
	cmd.RunE = c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
		source, err := parseSource(args[1], args[2:], filter)
		if err != nil {
			return cli.UsageError(cmd, err)
		}
		subscription, err := box.Subscribe(ctx, args[0], source)
		if err == nil && !subscription.Active {
			cli.Note("the subscription is kept, but is not in force yet: %s", subscription.Problem)
		}
		return err
	})
	cmd.Flags().StringVar(&filter, "filter", "", "`JSON` for a service whose events take a filter")
	return cmd
}

func parseSource(kind string, args []string, filterJSON string) (none mailbox.Source, _ error) {
	var name string
	switch {
	case filterJSON != "" && kind != "events":
		return none, errors.New("--filter is only for the events of a service")
	case kind == "subject" && len(args) == 1:
		return mailbox.Subject(args[0]), nil
	case kind == "space" && len(args) >= 1, kind == "events" && len(args) >= 2:
		name, args = args[0], args[1:]
	case kind != "lookup":
		return none, fmt.Errorf("%q is not a whole source: want space SPACE, lookup, events EVENTS TYPE, or subject PATTERN", strings.Join(append([]string{kind}, args...), " "))
	}
	query, err := cli.ParseQuery(args)
	if err != nil {
		return none, err
	}
	switch items := query.Items(); {
	case kind == "space":
		return mailbox.Space(name, query.Tuples()), nil
	case kind == "lookup":
		return mailbox.Lookup(items), nil
	case filterJSON == "":
		return mailbox.Events(items, name, nil), nil
	default:
		filter, err := codec.FromJSON([]byte(filterJSON))
		return mailbox.Events(items, name, filter), err
	}
}

func (c Commands) mailboxUnsubscribe() *cobra.Command {
	return &cobra.Command{
		Use:   "unsubscribe NAME SUBSCRIPTION",
		Short: "End a subscription, and keep what it has delivered",
		Args:  cobra.ExactArgs(2),
		RunE: c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
			return box.Unsubscribe(ctx, args[0])
		}),
	}
}
