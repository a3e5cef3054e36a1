package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events/bus"
	"github.com/djinn/djinn/internal/bus/daemon"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/server"
)

func init() {
	commands = append(commands, pubCommand, subCommand, requestCommand)
	statusErrors[statusNoMatch] = append(statusErrors[statusNoMatch], bus.ErrNoListeners)
	serveFlags = append(serveFlags, func(_ *app, flags *pflag.FlagSet, config *server.Config) func() error {
		flags.BoolVar(&config.Bus.NoMulticast, "bus-tcp", false, "exchange bus messages with other servers by TCP alone")
		flags.Var((*countValue)(&config.Bus.Rate), "bus-rate", "the most bytes per second that the bus multicasts (default 33554432)")
		flags.Var((*countValue)(&config.Bus.KeepBytes), "bus-keep-bytes", "the most bytes of messages kept for slow subscribers (default 67108864)")
		flags.Var((*countValue)(&config.Bus.Subscriptions), "max-subscriptions", "the most bus subscriptions (default 16384)")
		return func() error { return daemon.Config{KeepBytes: config.Bus.KeepBytes}.Check() }
	})
}

func pubCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "pub SUBJECT [JSON]",
		Short: "Publish messages on the bus",
		Long: `Publish one message, whose fields are a JSON object. With no JSON, publish one
for each line of stdin. It ends once a server has them all.`,
		Example: `  djinn pub sensor.kitchen.temp '{"c":21.5}'
  ./read-sensor | djinn pub sensor.kitchen.temp`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			node, err := a.nodeForMessage(ctx, args)
			if err != nil {
				return err
			}
			if len(args) == 2 {
				err = node.Bus().Publish(ctx, args[0], json.RawMessage(args[1]))
			} else {
				err = publishLines(ctx, node.Bus(), args[0])
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return errors.Join(err, flushBus(ctx, node))
		},
	}
}

// nodeForMessage checks the arguments SUBJECT [JSON], and then finds a server.
func (a *app) nodeForMessage(ctx context.Context, args []string) (*djinn.Node, error) {
	if err := subject.Check(args[0]); err != nil {
		return nil, err
	}
	if len(args) > 1 {
		if _, err := wire.BodyFromJSON([]byte(args[1])); err != nil {
			return nil, err
		}
	}
	node, err := a.node(ctx)
	if err != nil {
		return nil, err
	}
	if node.Timeout() > 2*serverRound {
		a.mentionMissingServer(ctx, node)
	}
	return node, awaitAnyServer(ctx, node)
}

func awaitAnyServer(ctx context.Context, node *djinn.Node) error {
	ctx, cancel := within(ctx, node.Timeout())
	defer cancel()
	_, err := node.Finder().Await(ctx)
	return err
}

func publishLines(ctx context.Context, client *bus.Client, name string) error {
	for lines, err := range lineBatches(ctx, wire.ParcelMessages) {
		if err != nil {
			return err
		}
		for _, line := range lines {
			if err := client.Publish(ctx, name, json.RawMessage(line.Text)); err != nil {
				return fmt.Errorf("line %d: %w (the lines before it were published)", line.Number, err)
			}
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
		if err := awaitAnyServer(ctx, node); err != nil {
			return err
		}
	}
}

func subCommand(a *app) *cobra.Command {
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
			return untilStopped(cmd.Context(), a.sub(cmd.Context(), args[0], group, count))
		},
	}
	cmd.Flags().Var((*countValue)(&count), "count", "end after this many messages")
	cmd.Flags().StringVar(&group, "share", "", "share the messages with the other members of `GROUP`")
	return cmd
}

func (a *app) sub(ctx context.Context, pattern, group string, count int) error {
	node, err := a.patientNode(ctx)
	if err != nil {
		return err
	}
	subscription, err := node.Bus().Subscribe(ctx, pattern, bus.Share(group))
	if err != nil {
		return err
	}
	defer subscription.Close()
	note("listening on %s", pattern)
	for shown := 0; count == 0 || shown < count; {
		message, err := subscription.Next(ctx)
		if errors.Is(err, bus.ErrMissed) {
			note("%v", err)
			continue
		} else if err != nil {
			return err
		}
		fields, err := message.FieldsJSON()
		if err != nil {
			note("skipped a message on %s: %v", message.Subject, err)
			continue
		}
		words := []string{time.Now().Format(time.TimeOnly), message.Subject, string(fields)}
		if message.Reply != "" {
			words = append(words, "reply to "+message.Reply)
		}
		if err := a.out.record(message, words...); err != nil {
			return err
		}
		shown++
	}
	return nil
}

func requestCommand(a *app) *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "request SUBJECT [JSON]",
		Short: "Publish a message on the bus and show the first reply",
		Long: `Publish a message and print the fields of the first reply, or with --json the whole
of it. If nobody listens it fails at once, with status 1.`,
		Example: `  djinn request sensor.kitchen.read
  djinn request lamp.desk.set '{"level":80}' --wait 30s`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return a.request(cmd, args, wait) },
	}
	cmd.Flags().Var(newDuration(&wait, 10*time.Second), "wait", "how long to wait for the reply, and if given, for a server")
	return cmd
}

func (a *app) request(cmd *cobra.Command, args []string, wait time.Duration) error {
	if cmd.Flags().Changed("wait") {
		a.timeout = max(a.timeout, wait)
	}
	node, err := a.nodeForMessage(cmd.Context(), args)
	if err != nil {
		return err
	}
	var fields any
	if len(args) == 2 {
		fields = json.RawMessage(args[1])
	}
	ctx, cancel := within(cmd.Context(), wait)
	defer cancel()
	reply, err := node.Bus().Request(ctx, args[0], fields)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no reply within %v: %w", wait, err)
	} else if err != nil {
		return err
	}
	if a.json {
		return a.out.json(reply)
	}
	answer, err := reply.FieldsJSON()
	if err != nil {
		return err
	}
	return a.out.json(json.RawMessage(answer))
}
