package lookupcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// A callLine is the command line of "djinn call".
type callLine struct {
	where       []string
	id          string
	wait        time.Duration
	count       int
	anyOne, all bool

	method string
	arg    argument
}

func (c Commands) Call() *cobra.Command {
	var line callLine
	cmd := &cobra.Command{
		Use:   "call TYPE [METHOD [NAME=VALUE... | JSON]]",
		Short: "Call a method of a service, or list its methods",
		Long: `Call a method of the one service that matches, and print its result as JSON. A
stream prints a line for each element. With no METHOD, list the methods.

Each VALUE gets the type that the method gives its field. NAME:=JSON overrides that.`,
		Example: `  djinn call lamp
  djinn call lamp On level=80 --where Location.room=201
  djinn call lamp On '{"level":80}' --any
  djinn call lamp Off --all
  djinn call thermostat Readings --count 3`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: c.completeType,
		RunE:              func(cmd *cobra.Command, args []string) error { return line.run(cmd.Context(), c, args) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&line.where, "where", nil, "only a service that meets `COND`; repeatable")
	flags.StringVar(&line.id, "id", "", "only the item with this `UUID`")
	flags.Var(cli.Duration(&line.wait, 0), "wait", "wait this long, or forever, for a server and a match")
	flags.Var(cli.Count(&line.count), "count", "leave a stream after `N` elements")
	flags.BoolVar(&line.anyOne, "any", false, "if several match, call one that is in reach, chosen at random")
	flags.BoolVar(&line.all, "all", false, "call every match, and print each result with its service's ID and name")
	cmd.MarkFlagsMutuallyExclusive("any", "all")
	return cmd
}

func (line *callLine) run(ctx context.Context, c Commands, args []string) error {
	template, err := itemTemplate(append(args[:1:1], line.where...), line.id)
	if err != nil {
		return err
	}
	if line.arg, err = parseArgument(args[min(len(args), 2):]); err != nil {
		return err
	}
	items, err := c.findItems(ctx, template, line.wait)
	if err != nil {
		return err
	}
	node, _ := c.Node(ctx) // findItems has joined
	if len(args) == 1 {
		return c.listMethods(ctx, node, items)
	}
	line.method = args[1]
	switch {
	case line.all:
		return line.callAll(ctx, node, c.Out, items)
	case len(items) > 1 && !line.anyOne:
		return ambiguous(items, "choose with --where, or add --any or --all")
	}
	return tryEach(shuffled(items), func(item lookup.Item) error {
		return line.callOne(ctx, node, item, func(result codec.Raw) error { return c.Out.JSON(result) })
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
	ctx, cancel := cli.Within(ctx, node.Timeout())
	defer cancel()
	return node.Route(ctx, item)
}

// callOne gives each result to emit. An interrupt is the normal end of a stream that has begun.
func (line *callLine) callOne(ctx context.Context, node *djinn.Node, item lookup.Item, emit func(codec.Raw) error) error {
	route, err := routeTo(ctx, node, item)
	if err != nil {
		return err
	}
	received := 0
	for result, err := range line.results(ctx, node, route) {
		if err != nil && received > 0 {
			return cli.UntilStopped(ctx, err)
		} else if err != nil {
			return err
		}
		received++
		if err := emit(result); errors.Is(err, fault.ErrInvalid) { // which is no fault of the command line's
			return fmt.Errorf("%s ran, but its result cannot be shown as JSON: %s", line.method, err.Error())
		} else if err != nil || received == line.count {
			return err
		}
	}
	return nil
}

// results makes a plain call or opens a stream, as the service's list of methods says.
// A method that is not in the list gets a stream, which suits both kinds.
func (line *callLine) results(ctx context.Context, node *djinn.Node, route remote.Route) iter.Seq2[codec.Raw, error] {
	listing, cancel := cli.Within(ctx, node.Timeout())
	defer cancel()
	methods, _ := remote.ListMethods(listing, route) // If that fails, the call will say why, or do without.
	i := slices.IndexFunc(methods, func(m remote.MethodInfo) bool { return m.Name == line.method })
	var shape argShape
	if i >= 0 {
		shape = argShape(methods[i].Arg)
	}
	return func(yield func(codec.Raw, error) bool) {
		arg, err := line.arg(shape)
		if err != nil {
			yield("", err)
			return
		}
		if i >= 0 && !methods[i].Stream {
			yield(remote.Call[codec.Raw](ctx, route, line.method, arg, remote.Strict))
			return
		}
		empty := true
		for result, err := range remote.Stream[codec.Raw](ctx, route, line.method, arg, remote.Strict) {
			if empty = false; !yield(result, err) {
				return
			}
		}
		if empty && i < 0 { // The nil that ended it may have been a plain method's result.
			yield("", nil)
		}
	}
}

type serviceResult struct {
	ID     uuid.UUID `json:"id"`
	Name   string    `json:"name"`
	Result codec.Raw `json:"result"`
}

// callAll calls every item at once. One's failure does not stop the others.
func (line *callLine) callAll(ctx context.Context, node *djinn.Node, out *cli.Output, items []lookup.Item) error {
	errs := make([]error, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() {
			emit := func(result codec.Raw) error { return out.JSON(serviceResult{item.ID, item.Name, result}) }
			if err := line.callOne(ctx, node, item, emit); err != nil {
				errs[i] = fmt.Errorf("%s (%s): %w", item.Name, item.ID, err)
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

// listMethods asks the first item in reach: listing does no harm, so several matches are no error.
func (c Commands) listMethods(ctx context.Context, node *djinn.Node, items []lookup.Item) error {
	return tryEach(items, func(item lookup.Item) error {
		route, err := routeTo(ctx, node, item)
		if err != nil {
			return err
		}
		methods, err := remote.ListMethods(ctx, route)
		if err != nil {
			return err
		}
		return cli.PrintList(c.Out, methods, "METHOD ARGUMENT RESULT DESCRIPTION", func(m remote.MethodInfo) []string {
			if m.Stream {
				m.Result = "stream of " + m.Result
			}
			return []string{m.Name, m.Arg, m.Result, m.Doc}
		})
	})
}
