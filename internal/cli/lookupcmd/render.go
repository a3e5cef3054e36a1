package lookupcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/child"
	"github.com/djinn/djinn/internal/cli/render"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/space"
)

func (c Commands) Render() *cobra.Command {
	job := render.Job{Note: cli.Note}
	var once bool
	var wait, commandTimeout, grace time.Duration
	cmd := &cobra.Command{
		Use:   "render TEMPLATE OUT [flags] [-- CMD...]",
		Short: "Keep a file current from services and values",
		Long: `Fill the Go template in the file TEMPLATE, write OUT atomically whenever the result
changes, and then run CMD. An outage or a denial never empties OUT.
SIGHUP reads TEMPLATE again. With - as OUT, print the result once.

  {{range ipaddrs "web" "zone=a"}}server {{.}};{{end}}
  {{range find "printer"}}{{.Name | sh}} {{.Addr}} {{.Attr "ppm"}}{{end}}
  {{value "settings" "workers" 4}}    {{range $name, $v := values "settings"}}...{{end}}

An item has .ID .Name .Type .Types .Addr .Host .Port .IPAddr, .Attr FIELD and .Matches COND.
Devices choose their own names and attributes, so quote those with nginx, sh, json, ident, int or line.`,
		Example: `  djinn render web.tmpl /etc/nginx/conf.d/web.conf -- nginx -s reload
  djinn render web.tmpl -`,
	}
	flags := cmd.Flags()
	flags.BoolVar(&once, "once", false, "render one time, run CMD if OUT changed, and exit with its status")
	flags.BoolVar(&job.AllowEmpty, "allow-empty", false, "believe an empty lookup that no server confirms, as on a site with none")
	flags.Var(cli.Duration(&wait, 0), "wait", "with --once, wait this long, or forever, for a server")
	flags.Var(cli.Duration(&job.Debounce, 200*time.Millisecond), "debounce", "how long changes must pause before OUT is written")
	flags.Var(cli.Duration(&job.MaxWait, 0), "max-wait", "the longest that changes without pause put it off (default: 10 times --debounce)")
	flags.Var(cli.Duration(&commandTimeout, 30*time.Second), "cmd-timeout", "end CMD if it takes longer than this")
	cli.DeclareGrace(flags, &grace)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, command, err := cli.SplitCommand(cmd, args)
		switch {
		case err != nil:
			return err
		case len(args) != 2 || args[1] == "":
			return cli.UsageError(cmd, errors.New("give the template and the file to write, and put -- before a command"))
		case isSameFile(args[0], args[1]):
			return fault.Invalidf("%s is the template, and would be overwritten", args[1])
		case args[1] == "-" && command != nil:
			return fault.Invalidf("- prints the result once, so it cannot go with -- CMD")
		case commandTimeout == 0:
			return fault.Invalidf("--cmd-timeout must be more than 0, or forever")
		}
		ctx := cmd.Context()
		node, err := c.Node(ctx)
		if err != nil {
			return err
		}
		c.MentionSilence(ctx, func() bool { return true }) // The job says what it waits for; this ends it on a denial.
		job.Template, job.Source, job.Output = args[0], renderSource{c, node, job.AllowEmpty}, render.File(args[1])
		if command != nil {
			job.Marker = render.File(args[1]).Marker()
			job.OnChange = func() error { return runOnChange(child.Command{Args: command, Grace: grace}, commandTimeout) }
		}
		if args[1] == "-" {
			job.Output, once = printed{c.Out}, true
		}
		if once {
			return job.Once(ctx, max(wait, node.Timeout()))
		}
		if !flags.Changed("max-wait") {
			job.MaxWait = 10 * min(job.Debounce, 24*time.Hour)
		}
		job.Reload = cli.Hangups(ctx)
		return cli.UntilStopped(ctx, job.Run(ctx))
	}
	return cmd
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// runOnChange runs command to its end. Its error carries the command's status.
func runOnChange(command child.Command, timeout time.Duration) error {
	process, err := child.Start(command)
	if err != nil {
		return err
	}
	select {
	case <-process.Done():
	case <-time.After(timeout):
		process.Stop(command.Grace)
		return fmt.Errorf("%s was ended after %v (--cmd-timeout); it should tell a server to reload, and exit", command.Args[0], timeout)
	}
	if outcome := process.Wait(); outcome.Status != 0 {
		return fault.Errorf(cli.EndLike(outcome), "%s %s", command.Args[0], exitDetail(child.Outcome{Status: outcome.Status}))
	}
	return nil
}

// printed is the output "-".
type printed struct{ out *cli.Output }

func (printed) IsEmpty() bool                       { return true }
func (p printed) Replace(text string) (bool, error) { return true, p.out.Text(text) }

// A renderSource looks where find and watch do.
type renderSource struct {
	commands   Commands
	node       *djinn.Node
	allowEmpty bool
}

func (s renderSource) Items(ctx context.Context, template lookup.Template) iter.Seq2[lookup.Event, error] {
	source, _ := s.commands.source(ctx, template) // It fails only to join.
	if _, asksServers := source.(*djinn.Node); !asksServers || !s.allowEmpty {
		return source.Watch(ctx, template)
	}
	return func(yield func(lookup.Event, error) bool) {
		cache, err := s.node.NewCache(template, lookup.SyncAlone())
		if err != nil {
			yield(lookup.Event{}, err)
			return
		}
		defer cache.Close()
		cache.Watch(ctx)(yield)
	}
}

func (s renderSource) Values(ctx context.Context, spaceName string) iter.Seq2[[]space.Value, error] {
	return space.WatchValues(ctx, s.node.Space(spaceName))
}

// ConfirmNone goes by the best informed of the servers. One whose ACL could hide matches knows least.
func (s renderSource) ConfirmNone(ctx context.Context, template lookup.Template) error {
	ctx, cancel := cli.Within(ctx, s.node.Timeout())
	defer cancel()
	registrars, _ := s.node.Finder().Current()
	verdict := render.ErrNoServer
	for _, registrar := range registrars {
		switch update, err := firstUpdate(ctx, registrar, template); {
		case err != nil:
		case len(update.Changes) > 0:
			return errors.New("a server has a match")
		case update.Restricted:
			if errors.Is(verdict, render.ErrNoServer) {
				verdict = fault.Errorf(fault.ErrDenied, "denied: the ACL may hide the matches of %s; name a type that it lets this key look up", template)
			}
		case !update.Warming:
			verdict = nil
		case verdict != nil:
			verdict = render.ErrWarming
		}
	}
	return verdict
}

// firstUpdate opens a watch, since a lookup does not say whether its registrar is warming up.
func firstUpdate(ctx context.Context, registrar discovery.Registrar, template lookup.Template) (catalog.Update, error) {
	request := catalog.WatchRequest{Query: catalog.Query{ID: template.ID(), Types: template.Types(), Conditions: template.Conditions()}}
	for update, err := range remote.Stream[catalog.Update](ctx, registrar.Conn.Service(catalog.Service), catalog.MethodWatch, request) {
		if err != nil || update.Synced || len(update.Changes) > 0 {
			return update, err
		}
	}
	return catalog.Update{}, render.ErrNoServer
}
