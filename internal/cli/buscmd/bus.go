// Package buscmd holds the commands that use the subject bus.
package buscmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/internal/cli"
)

// Commands builds the commands. Each exported method gives the one of its name.
type Commands struct{ *cli.App }

func (c Commands) Pub() *cobra.Command {
	return &cobra.Command{
		Use:   "pub SUBJECT [JSON]",
		Short: "Publish messages on the bus",
		Long: `Publish one message, whose fields are a JSON object. With no JSON, publish one
for each object on stdin: one to a line, indented, or in an array. It ends once a
server has them all.`,
		Example: `  djinn pub sensor.kitchen.temp '{"c":21.5}'
  ./read-sensor | djinn pub sensor.kitchen.temp`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			var given [][]byte
			var err error
			if len(args) == 2 {
				if given, err = cli.ObjectsOf(args[1]); err != nil {
					return err
				}
			}
			node, err := c.nodeForMessages(ctx, args[0], given...)
			if err != nil {
				return err
			}
			for i := 0; i < len(given) && err == nil; i++ {
				err = node.Bus().Publish(ctx, args[0], json.RawMessage(given[i]))
			}
			if len(args) == 1 {
				err = publishStdin(ctx, node.Bus(), args[0])
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return errors.Join(err, flushBus(ctx, node))
		},
	}
}

// nodeForMessages checks a subject and the JSON of its messages, and then finds a server.
func (c Commands) nodeForMessages(ctx context.Context, name string, messages ...[]byte) (*djinn.Node, error) {
	if err := subject.Check(name); err != nil {
		return nil, err
	}
	for _, message := range messages {
		if _, err := wire.BodyFromJSON(message); err != nil {
			return nil, err
		}
	}
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	if node.Timeout() > 2*cli.ServerRound {
		c.MentionMissingServer(ctx)
	}
	_, err = cli.AwaitServers(ctx, node)
	return node, err
}

func publishStdin(ctx context.Context, publisher *bus.Client, name string) error {
	progress := cli.StartProgress(os.Stdin, cli.CountOf("published"))
	defer progress.Stop()
	published := 0
	for objects, err := range cli.ObjectBatches(ctx, wire.ParcelMessages) {
		for _, object := range objects {
			if err = publisher.Publish(ctx, name, json.RawMessage(object.Text)); err != nil {
				err = fmt.Errorf("%s: %w", object.Place(), err)
				break
			}
			published++
		}
		if progress.Add(len(objects)); err != nil {
			return fmt.Errorf("%w\n%s published", err, cli.Counted(published, "message"))
		}
	}
	return nil
}

// flushBus waits for the buffer to empty, for as long as a server is in reach.
func flushBus(ctx context.Context, node *djinn.Node) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := node.Bus().Flush(attempt)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if _, err := cli.AwaitServers(ctx, node); err != nil {
			return err
		}
	}
}

func (c Commands) Sub() *cobra.Command {
	var count int
	var group string
	cmd := &cobra.Command{
		Use:   "sub PATTERN",
		Short: "Show the bus messages that match a pattern",
		Long: `Show messages until stopped. In a pattern, * stands for one label and a final >
for one or more: quote it. It says on stderr when it is listening, and where
messages may have been lost. It waits for a server and rides out its restarts.`,
		Example: `  djinn sub 'sensor.*.temp'
  djinn sub 'sensor.>' --json --count 10
  djinn sub jobs.resize --share workers`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := subject.CheckPattern(args[0]); err != nil {
				return fmt.Errorf("%w\nquote patterns, as in 'sensor.>': without quotes the shell takes * and > for itself", err)
			}
			return cli.UntilStopped(cmd.Context(), c.subscribe(cmd.Context(), args[0], group, count))
		},
	}
	cmd.Flags().Var(cli.Count(&count), "count", "end after this many messages")
	cmd.Flags().StringVar(&group, "share", "", "share the messages with the other members of `GROUP`")
	return cmd
}

func (c Commands) subscribe(ctx context.Context, pattern, group string, count int) error {
	node, err := c.PatientNode(ctx)
	if err != nil {
		return err
	}
	subscription, err := node.Bus().Subscribe(ctx, pattern, bus.Share(group))
	if err != nil {
		return err
	}
	defer subscription.Close()
	cli.Note("listening on %s", pattern)
	for shown := 0; count == 0 || shown < count; {
		message, err := subscription.Next(ctx)
		if errors.Is(err, bus.ErrMissed) {
			cli.Note("%v", err)
			continue
		} else if err != nil {
			return err
		}
		fields, err := message.FieldsJSON()
		if err != nil {
			cli.Note("skipped a message on %s: %v", message.Subject, err)
			continue
		}
		words := []string{time.Now().Format(time.TimeOnly), message.Subject, string(fields)}
		if message.Reply != "" {
			words = append(words, "reply to "+message.Reply)
		}
		if err := c.Out.Record(message, words...); err != nil {
			return err
		}
		shown++
	}
	return nil
}

func (c Commands) Request() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "request SUBJECT [JSON]",
		Short: "Publish a message on the bus and show the first reply",
		Long: `Publish a message and print the fields of the first reply, or with --json the whole
of it. If nobody listens it fails at once, with status 1.`,
		Example: `  djinn request sensor.kitchen.read
  djinn request lamp.desk.set '{"level":80}' --wait 30s`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return c.requestReply(cmd, args, wait) },
	}
	cmd.Flags().Var(cli.Duration(&wait, 10*time.Second), "wait", "how long to wait for the reply, and if given, for a server")
	return cmd
}

func (c Commands) requestReply(cmd *cobra.Command, args []string, wait time.Duration) error {
	if cmd.Flags().Changed("wait") {
		c.Timeout = max(c.Timeout, wait)
	}
	node, err := c.nodeForMessages(cmd.Context(), args[0], collect.Map(args[1:], func(arg string) []byte { return []byte(arg) })...)
	if err != nil {
		return err
	}
	var fields any
	if len(args) == 2 {
		fields = json.RawMessage(args[1])
	}
	ctx, cancel := cli.Within(cmd.Context(), wait)
	defer cancel()
	reply, err := node.Bus().Request(ctx, args[0], fields)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no reply within %v: %w", wait, err)
	} else if err != nil {
		return err
	}
	if c.JSON {
		return c.Out.JSON(reply)
	}
	answer, err := reply.FieldsJSON()
	if err != nil {
		return err
	}
	return c.Out.JSON(json.RawMessage(answer))
}
