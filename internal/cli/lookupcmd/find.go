// Package lookupcmd holds the commands that offer, find and call services.
package lookupcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/render"
	"github.com/djinn/djinn/internal/gateway/bonjour"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/leasing"
	"github.com/djinn/djinn/lookup"
)

// Commands builds the commands. Each exported method gives the one of its name.
type Commands struct{ *cli.App }

func (c Commands) Find() *cobra.Command {
	var id string
	var format formatFlag
	var wait time.Duration
	var one, anyOne, addrOnly, all, free bool
	cmd := &cobra.Command{
		Use:     "find [TYPE] [COND]...",
		Aliases: []string{"ls"},
		Short:   "List the services that match",
		Long: `List the services of a type that meet every condition. With none, the status is 1.
If some are reserved, the list says by whom.

` + cli.ConditionHelp,
		Example: `  djinn find
  djinn find printer 'ppm>=20' Location.room=201
  djinn find postgres --one --addr --wait 30s
  djinn find printer --format '{{.Name}}\t{{.Addr}}\t{{.Attr "ppm"}}'
  djinn find scope --format '{{.Name}}: {{.Reserved | default "free"}}'
  djinn find --gone --format '{{.Name}} went at {{.Gone}}: {{.Detail}}'`,
		ValidArgsFunction: c.completeType,
		RunE: func(cmd *cobra.Command, args []string) error {
			template, err := itemTemplate(args, id)
			if err != nil {
				return err
			}
			find := func(wait time.Duration) ([]lookup.Item, error) {
				if len(args) == 0 && id == "" && !all {
					return c.findUsersItems(cmd.Context(), wait)
				}
				return c.findItems(cmd.Context(), template, wait)
			}
			var items []lookup.Item
			if free {
				items, err = c.findFree(cmd.Context(), wait, find)
			} else {
				items, err = find(wait)
			}
			if err == nil {
				node, _ := c.Node(cmd.Context()) // the lookup has joined
				cli.NoteVersions(cmd.Context(), node, template)
			}
			switch {
			case err != nil:
				return err
			case anyOne:
				items = []lookup.Item{pickAny(items, addrOnly)}
			case one && len(items) > 1:
				return ambiguous(items, "add a condition, or --any")
			}
			switch {
			case format.Format != nil:
				return format.print(c.Out, items, c.holderOnDemand(cmd.Context()))
			case addrOnly:
				return c.printAddrs(items)
			case free:
				return c.printItems(items)
			}
			return c.printWithHolders(cmd.Context(), items)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&id, "id", "", "only the item with this `UUID`")
	flags.Var(cli.Duration(&wait, 0), "wait", "wait this long, or forever, for a match")
	flags.BoolVar(&all, "all", false, allHelp)
	flags.BoolVar(&free, "free", false, "leave out those that are reserved")
	flags.BoolVar(&one, "one", false, "fail if several match")
	flags.BoolVar(&anyOne, "any", false, "print just one, chosen at random, if several match")
	flags.BoolVar(&addrOnly, "addr", false, "print only one host:port for each")
	flags.Var(&format, "format", "print each through this Go `TEMPLATE`; 'djinn help render' has more")
	cmd.MarkFlagsMutuallyExclusive("format", "addr")
	return c.withGone(cmd, &id, &all, &format)
}

const allHelp = "with no type, condition or ID, show Djinn's own services (djinn.*) too"

// isOwn reports whether item is a part of Djinn, such as a registrar, and not a user's service.
func isOwn(item lookup.Item) bool { return (*catalog.Item)(&item).IsOwn() }

// findUsersItems is findItems for every item but Djinn's own.
func (c Commands) findUsersItems(ctx context.Context, wait time.Duration) ([]lookup.Item, error) {
	began := time.Now()
	items, err := c.findItems(ctx, lookup.Template{}, wait)
	if err == nil && wait > 0 && !slices.ContainsFunc(items, func(item lookup.Item) bool { return !isOwn(item) }) {
		if wait != leasing.Forever {
			wait -= time.Since(began)
		}
		waiting, cancel := cli.Within(ctx, wait)
		defer cancel()
		node, _ := c.Node(ctx) // findItems has joined
		for event, err := range node.Watch(waiting, lookup.Template{}) {
			if err != nil || event.Kind == lookup.Added && !isOwn(event.Item) {
				break
			}
		}
		items, err = c.findItems(ctx, lookup.Template{}, 0)
	}
	if items = slices.DeleteFunc(items, isOwn); err == nil && len(items) == 0 {
		err = fault.Errorf(lookup.ErrNoMatch, "no service is registered; add one with 'djinn register', or see Djinn's own with --all")
	}
	return items, err
}

// An itemSource is where find and watch look. Its methods are those of [lookup.Client].
type itemSource interface {
	Lookup(ctx context.Context, template lookup.Template) ([]lookup.Item, error)
	Await(ctx context.Context, template lookup.Template, least int) ([]lookup.Item, error)
	Watch(ctx context.Context, template lookup.Template) iter.Seq2[lookup.Event, error]
}

// importWait is how long a server that imports a type is looked for. It can be
// short, since browsing directly also takes in the items of one that turns up later.
const importWait = 150 * time.Millisecond

// source returns where to look for template: the registrars, or else the
// LAN itself, for a DNS-SD type that none of them imports.
func (c Commands) source(ctx context.Context, template lookup.Template) (itemSource, error) {
	node, err := c.Node(ctx)
	if err != nil || !c.UsesMulticast() || !bonjour.CanBrowse(template) {
		return node, err
	}
	soon, cancel := context.WithTimeout(ctx, importWait)
	defer cancel()
	if bonjour.Imported(soon, node.Client, template) {
		return node, nil
	}
	if secure.From(node.Context(ctx)) != nil {
		cli.Note("browsing the LAN for %s; the key does not vouch for what Bonjour devices say", template.Types()[0])
	}
	return bonjour.Direct{Client: node.Client, Refused: func() {
		cli.Note("the group's server and this machine refuse each other, so only Bonjour devices are shown; 'djinn doctor' says why")
	}}, nil
}

// findItems returns at least one item, in order of type and name, or says why there is none.
func (c Commands) findItems(ctx context.Context, template lookup.Template, wait time.Duration) ([]lookup.Item, error) {
	source, err := c.source(ctx, template)
	if err != nil {
		return nil, err
	}
	node, asksServers := source.(*djinn.Node)
	if asksServers && wait > 2*cli.ServerRound {
		c.MentionSilence(ctx, func() bool {
			soon, cancel := context.WithTimeout(ctx, cli.HintTime)
			defer cancel()
			_, _, err := node.LookupN(soon, template, 0)
			return err == nil
		})
	}
	items, err := lookUp(ctx, source, template, wait)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		hint := ""
		if asksServers {
			hint = nearMiss(ctx, node, template)
		}
		return nil, fault.Errorf(lookup.ErrNoMatch, "nothing matches %s%s", template, hint)
	}
	slices.SortFunc(items, render.Order)
	return items, nil
}

func lookUp(ctx context.Context, source itemSource, template lookup.Template, wait time.Duration) ([]lookup.Item, error) {
	if wait == 0 {
		return source.Lookup(ctx, template)
	}
	waiting, cancel := cli.Within(ctx, wait)
	defer cancel()
	items, err := source.Await(waiting, template, 1)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case waiting.Err() != nil && !errors.Is(err, lookup.ErrNoRegistrar):
		return items, nil
	}
	return items, err
}

func shuffled(items []lookup.Item) []lookup.Item {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// pickAny chooses at random, so that many runs spread their load. If asked, it prefers an item that has an address.
func pickAny(items []lookup.Item, withAddr bool) lookup.Item {
	suits := func(item lookup.Item) bool { return !withAddr || bestAddr(item) != "" }
	return items[max(slices.IndexFunc(shuffled(items), suits), 0)]
}

// ambiguous lists items where one was wanted.
func ambiguous(items []lookup.Item, remedy string) error {
	const mostShown = 20
	var table strings.Builder
	_ = display.Table(&table, collect.Map(items[:min(len(items), mostShown)], itemRow)) // a Builder does not fail
	if len(items) > mostShown {
		fmt.Fprintf(&table, "and %d more\n", len(items)-mostShown)
	}
	return fault.Errorf(lookup.ErrAmbiguous, "%d services match:\n%s%s", len(items), &table, remedy)
}

func (c Commands) printAddrs(items []lookup.Item) error {
	printed := false
	for _, item := range items {
		addr := bestAddr(item)
		if addr == "" {
			cli.Note("%s (%s) has no address that this machine can dial", item.Name, item.ID)
			continue
		}
		if err := c.Out.Record(map[string]string{"id": item.ID.String(), "addr": addr}, addr); err != nil {
			return err
		}
		printed = true
	}
	if !printed {
		return cli.ExitStatus(cli.StatusNoMatch)
	}
	return nil
}
