package storecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/events/mailbox"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/tuple"
)

// plainMessage is the type of a message that is given none.
const plainMessage = "Message"

func (c Commands) mailboxSend() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send NAME [TUPLE-TYPE] [JSON]",
		Short: "Send a message, or one for each JSON object on stdin",
		Long: `Send a message whose fields are a JSON object. Its type is Message unless you give
one. With no JSON, send one for each object on stdin, as "space write" does.`,
		Example: `  djinn mailbox send door '{"text":"back at 5"}'
  djinn mailbox send door Open '{"who":"ann"}'`,
		Args: cobra.RangeArgs(1, 3),
	}
	cmd.RunE = c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
		if len(args) == 1 && strings.IndexAny(strings.TrimSpace(args[0]), "{[") == 0 {
			args = []string{plainMessage, args[0]}
		}
		return writeTuples(cmd, args, plainMessage, func(ctx context.Context, tuples []tuple.Tuple) error {
			return box.Send(ctx, shape.Values(tuples)...)
		})
	})
	return cmd
}

func (c Commands) mailboxRead() *cobra.Command {
	var wait time.Duration
	var all, follow bool
	cmd := &cobra.Command{
		Use:   "read NAME",
		Short: "Print the oldest message as JSON, and remove it",
		Long: `Print the oldest message as JSON, and remove it. It is only removed once it has
been written to stdout. With no message, the status is 1.`,
		Example: `  djinn mailbox read door --wait 1m
  djinn mailbox read door --follow`,
		Args: cobra.ExactArgs(1),
		RunE: c.onMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
			signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the message goes back at once
			if follow {
				c.MentionMissingServer(ctx)
				return cli.UntilStopped(ctx, box.Deliver(ctx, func(_ context.Context, msg *mailbox.Message) error { return c.printMessage(msg) }))
			}
			if err := c.readMessage(ctx, box, wait); err != nil || !all {
				return err
			}
			// Stopping at a count lets the command end while others keep sending.
			info, err := box.Info(ctx)
			for left := info.Messages; err == nil && left > 0; left-- {
				err = c.readMessage(ctx, box, 0)
			}
			if errors.Is(err, mailbox.ErrEmpty) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().Var(cli.Duration(&wait, 0), "wait", "wait this long, or forever, for a server and a message")
	cmd.Flags().BoolVar(&all, "all", false, "every message that is there, not just the oldest")
	cmd.Flags().BoolVar(&follow, "follow", false, "every message, and then each new one, until stopped")
	cmd.MarkFlagsMutuallyExclusive("follow", "wait")
	return cmd
}

func (c Commands) readMessage(ctx context.Context, box *mailbox.Mailbox, wait time.Duration) error {
	receive, waiting, cancel := tryOrWait(ctx, wait, box.TryReceive, box.Receive)
	defer cancel()
	msg, err := receive(waiting)
	if err != nil {
		return err
	}
	if err := c.printMessage(msg); err != nil {
		return err // Closing the node releases it.
	}
	if err := msg.Ack(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("a message that was printed may still be in the mailbox: %w", err)
	}
	return nil
}

// printMessage prints the tuple, with the subscription's name if one delivered it.
func (c Commands) printMessage(msg *mailbox.Message) error {
	err := c.Out.JSON(struct {
		Type         string          `json:"type"`
		Fields       json.RawMessage `json:"fields"`
		Subscription string          `json:"subscription,omitempty"`
	}{msg.Tuple.Type(), msg.Tuple.FieldsJSON(), msg.Subscription})
	if err != nil {
		return fmt.Errorf("the message stays in the mailbox: %w", err)
	}
	return nil
}
