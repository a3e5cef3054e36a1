package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func init() { commands = append(commands, callCommand) }

// A call is the command line of "djinn call".
type call struct {
	where       []string
	id          string
	wait        time.Duration
	count       int
	anyOne, all bool

	method string
	arg    any // nil, or a codec.Raw
}

func callCommand(a *app) *cobra.Command {
	var c call
	cmd := &cobra.Command{
		Use:   "call TYPE [METHOD [JSON]]",
		Short: "Call a method of a service, or list its methods",
		Long: `Call a method of the one service that matches, and print its result as JSON. A
stream prints a line for each element. With no METHOD, list the methods.`,
		Example: `  djinn call lamp
  djinn call lamp On '{"level":80}' --where Location.room=201
  djinn call lamp Off --all
  djinn call thermostat Readings --count 3`,
		Args:              cobra.RangeArgs(1, 3),
		ValidArgsFunction: a.completeType,
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), a, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&c.where, "where", nil, "only a service that meets `COND`; repeatable")
	flags.StringVar(&c.id, "id", "", "only the item with this `UUID`")
	flags.Var(newDuration(&c.wait, 0), "wait", "wait this long, or forever, for a server and a match")
	flags.Var((*countValue)(&c.count), "count", "leave a stream after `N` elements")
	flags.BoolVar(&c.anyOne, "any", false, "if several match, call any one that is in reach")
	flags.BoolVar(&c.all, "all", false, "call every match, and print each result with its service's ID and name")
	cmd.MarkFlagsMutuallyExclusive("any", "all")
	return cmd
}

func (c *call) run(ctx context.Context, a *app, args []string) error {
	template, err := itemTemplate(append(args[:1:1], c.where...), c.id)
	if err != nil {
		return err
	}
	if len(args) > 2 {
		if c.arg, err = codec.FromJSON([]byte(args[2])); err != nil {
			return fmt.Errorf("%w\nput the argument in single quotes, as in '{\"level\":80}'", err)
		}
	}
	items, err := a.find(ctx, template, c.wait)
	if err != nil {
		return err
	}
	node := a.joined
	if len(args) == 1 {
		return a.listMethods(ctx, node, items)
	}
	c.method = args[1]
	switch {
	case c.all:
		return c.callAll(ctx, a, items)
	case len(items) > 1 && !c.anyOne:
		return ambiguous(items, "choose with --where, or add --any or --all")
	}
	return tryEach(items, func(item lookup.Item) error {
		return c.callOne(ctx, node, item, func(result codec.Raw) error { return a.out.json(result) })
	})
}

// tryEach stops at the first item that attempt reaches.
func tryEach(items []lookup.Item, attempt func(lookup.Item) error) (err error) {
	for _, item := range items {
		if err = attempt(item); !errors.Is(err, remote.ErrUnreachable) && !errors.Is(err, errNoMethods) {
			break
		}
	}
	return err
}

var errNoMethods = fault.Errorf(remote.ErrNoMethod, "offers no methods; 'djinn find --addr' gives its address")

func routeTo(ctx context.Context, node *djinn.Node, item lookup.Item) (remote.Route, error) {
	if _, hosted := lookup.Attribute[lookup.HostedBy](item); !hosted && len(item.Addrs(lookup.ProtocolDjinn)) == 0 {
		return remote.Route{}, fmt.Errorf("%s %w", item.Name, errNoMethods)
	}
	ctx, cancel := within(ctx, node.Timeout())
	defer cancel()
	return node.Route(ctx, item)
}

// callOne gives each result to emit. An interrupt is the normal end of a stream that has begun.
func (c *call) callOne(ctx context.Context, node *djinn.Node, item lookup.Item, emit func(codec.Raw) error) error {
	route, err := routeTo(ctx, node, item)
	if err != nil {
		return err
	}
	received := 0
	for result, err := range remote.Stream[codec.Raw](ctx, route, c.method, c.arg, remote.Strict) {
		if err != nil && received > 0 {
			return untilStopped(ctx, err)
		} else if err != nil {
			return err
		}
		if received++; received == c.count {
			return emit(result)
		}
		if err := emit(result); err != nil {
			return err
		}
	}
	return nil
}

type serviceResult struct {
	ID     uuid.UUID `json:"id"`
	Name   string    `json:"name"`
	Result codec.Raw `json:"result"`
}

// callAll calls every item at once. One's failure does not stop the others.
func (c *call) callAll(ctx context.Context, a *app, items []lookup.Item) error {
	errs := make([]error, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() {
			emit := func(result codec.Raw) error { return a.out.json(serviceResult{item.ID, item.Name, result}) }
			if err := c.callOne(ctx, a.joined, item, emit); err != nil {
				errs[i] = fmt.Errorf("%s (%s): %w", item.Name, item.ID, err)
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

// listMethods asks the first item in reach: listing does no harm, so several matches are no error.
func (a *app) listMethods(ctx context.Context, node *djinn.Node, items []lookup.Item) error {
	return tryEach(items, func(item lookup.Item) error {
		route, err := routeTo(ctx, node, item)
		if err != nil {
			return err
		}
		methods, err := remote.ListMethods(ctx, route)
		if err != nil {
			return err
		}
		return printList(a.out, methods, []string{"METHOD", "ARGUMENT", "RESULT", "DESCRIPTION"}, func(m remote.MethodInfo) []string {
			if m.Stream {
				m.Result = "stream of " + m.Result
			}
			return []string{m.Name, m.Arg, m.Result, m.Doc}
		})
	})
}
