package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

func init() {
	commands = append(commands, mailboxCommand)
	statusErrors[statusUsage] = append(statusErrors[statusUsage], mailbox.ErrNoMailbox, mailbox.ErrNoSubscription)
}

func mailboxCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mailbox",
		Short: "Keep messages and events for programs that are not always there",
		Example: `  djinn mailbox create door
  djinn mailbox send door Open '{"who":"ann"}'
  djinn mailbox subscribe door printers lookup printer
  djinn mailbox read door --all`,
	}
	cmd.AddCommand(mailboxCreateCommand(a), mailboxSendCommand(a), mailboxReadCommand(a), mailboxDeleteCommand(a),
		mailboxListCommand(a), mailboxSubscribeCommand(a), mailboxUnsubscribeCommand(a))
	return cmd
}

// onMailbox makes a RunE of a command whose first argument names a mailbox. Run gets the others.
func (a *app) onMailbox(run func(ctx context.Context, box *mailbox.Mailbox, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		node, err := a.node(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), node.Mailbox(args[0]), args[1:])
	}
}

func mailboxCreateCommand(a *app) *cobra.Command {
	var lease time.Duration
	capacity := countValue(mailbox.DefaultCapacity)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a mailbox, or renew one and keep what it holds",
		Args:  cobra.ExactArgs(1),
		RunE: a.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
			return box.Create(ctx, mailbox.Lease(lease), mailbox.Capacity(int(capacity)))
		}),
	}
	cmd.Flags().Var(newLease(&lease, forever), "lease", "delete it after this long, unless it is created again")
	cmd.Flags().Var(&capacity, "capacity", "the most messages that it holds")
	return cmd
}

func mailboxDeleteCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a mailbox, with its messages and subscriptions",
		Args:  cobra.ExactArgs(1),
		RunE:  a.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error { return box.Delete(ctx) }),
	}
}

func mailboxListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the mailboxes and their subscriptions",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.node(cmd.Context())
			if err != nil {
				return err
			}
			boxes, err := node.Mailboxes(cmd.Context())
			if err != nil {
				return err
			}
			return printList(a.out, boxes, []string{"MAILBOX", "MESSAGES", "CLAIMED", "READERS", "LEASE", "SUBSCRIPTIONS"}, mailboxRow)
		},
	}
}

func mailboxRow(box mailbox.Info) []string {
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

func mailboxSubscribeCommand(a *app) *cobra.Command {
	var filter string
	cmd := &cobra.Command{
		Use:   "subscribe NAME SUBSCRIPTION space|lookup|events ...",
		Short: "Have the store deliver events to a mailbox, whether or not anyone reads",
		Long: `Have the store deliver events to a mailbox, whether or not anyone reads.
SUBSCRIPTION is a name of your choice. The source is one of:

  space SPACE [TUPLE-TYPE] [COND]...   a copy of each matching tuple that is written
  lookup [TYPE] [COND]...              services that come, change and go
  events EVENTS TYPE [COND]...         the events called EVENTS of one service

` + conditionHelp,
		Example: `  djinn mailbox subscribe door done space render Image
  djinn mailbox subscribe door printers lookup printer 'ppm>=20'
  djinn mailbox subscribe door bell events Rings doorbell`,
		Args: cobra.MinimumNArgs(3),
	}
	cmd.RunE = a.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
		source, err := parseSource(args[1], args[2:], filter)
		if err != nil {
			return usageError(cmd, err)
		}
		subscription, err := box.Subscribe(ctx, args[0], source)
		if err == nil && !subscription.Active {
			note("the subscription is kept, but is not in force yet: %s", subscription.Problem)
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
	case kind == "space" && len(args) >= 1, kind == "events" && len(args) >= 2:
		name, args = args[0], args[1:]
	case kind != "lookup":
		return none, fmt.Errorf("%q is not a whole source: want space SPACE, lookup, or events EVENTS TYPE", strings.Join(append([]string{kind}, args...), " "))
	}
	typ, conditions, err := parseQuery(args)
	if err != nil {
		return none, err
	}
	switch items := lookup.Type(typ).And(conditions...); {
	case kind == "space":
		return mailbox.Space(name, tuple.Type(typ).And(conditions...)), nil
	case kind == "lookup":
		return mailbox.Lookup(items), nil
	case filterJSON == "":
		return mailbox.Events(items, name, nil), nil
	default:
		filter, err := codec.FromJSON([]byte(filterJSON))
		return mailbox.Events(items, name, filter), err
	}
}

func mailboxUnsubscribeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "unsubscribe NAME SUBSCRIPTION",
		Short: "End a subscription, and keep what it has delivered",
		Args:  cobra.ExactArgs(2),
		RunE: a.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
			return box.Unsubscribe(ctx, args[0])
		}),
	}
}
