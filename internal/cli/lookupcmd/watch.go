package lookupcmd

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
)

func (c Commands) Watch() *cobra.Command {
	var id string
	var all bool
	cmd := &cobra.Command{
		Use:   "watch [TYPE] [COND]...",
		Short: "Show services as they come, change and go",
		Long: `Show the services that match as "added", then "synced", then every change until
stopped. It works with or without a server, and rides out its restarts.

` + cli.ConditionHelp,
		Example: `  djinn watch
  djinn watch printer 'ppm>=20' --json`,
		ValidArgsFunction: c.completeType,
		RunE: func(cmd *cobra.Command, args []string) error {
			template, err := itemTemplate(args, id)
			if err != nil {
				return err
			}
			hideOwn := len(args) == 0 && id == "" && !all
			return cli.UntilStopped(cmd.Context(), c.watchItems(cmd.Context(), template, hideOwn))
		},
	}
	cmd.Flags().StringVar(&id, "id", "", "only the item with this `UUID`")
	cmd.Flags().BoolVar(&all, "all", false, allHelp)
	return cmd
}

func (c Commands) watchItems(ctx context.Context, template lookup.Template, hideOwn bool) error {
	source, err := c.source(ctx, template)
	if err != nil {
		return err
	}
	var synced atomic.Bool
	node, asksServers := source.(*djinn.Node)
	if asksServers {
		c.MentionSilence(ctx, synced.Load)
	}
	stale := false
	for event, err := range source.Watch(ctx, template) {
		switch {
		case err != nil:
			return err
		case event.Kind == lookup.Stale:
			if stale = synced.Load(); stale {
				cli.Note("no server in reach; keeping the last view until one returns or peers answer")
			}
			continue
		case event.Kind == lookup.Synced && synced.Load():
			if stale && asksServers {
				noteRecovery(node)
			}
			continue
		case hideOwn && event.Kind != lookup.Synced && isOwn(event.Item):
			continue
		}
		if event.Kind == lookup.Synced {
			synced.Store(true)
			if asksServers {
				cli.NoteVersions(ctx, node, template)
			}
		}
		if err := c.Out.Record(event, eventWords(event)...); err != nil {
			return err
		}
	}
	return nil
}

func noteRecovery(node *djinn.Node) {
	if registrars, _ := node.Finder().Current(); len(registrars) > 0 {
		cli.Note("a server is in reach again")
	} else {
		cli.Note("peers answer for every service shown")
	}
}

func eventWords(event lookup.Event) []string {
	clock := event.Time.Local().Format(time.TimeOnly)
	if event.Kind == lookup.Synced {
		return []string{clock, string(event.Kind)}
	}
	item := event.Item
	words := []string{clock, fmt.Sprintf("%-7s", event.Kind)}
	if event.Kind == lookup.Removed {
		item.Attributes = nil
		return append(append(words, itemWords(item)...), strings.TrimSpace(fmt.Sprintf("(%s)  %s", event.Reason, event.Detail)))
	}
	return append(words, itemWords(item)...)
}
