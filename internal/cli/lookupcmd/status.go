package lookupcmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/status"
)

// mostMissingShown keeps the report to a screen.
const mostMissingShown = 10

func (c Commands) Status() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the servers, the store, what is missing and what is wrong",
		Long: `Show the servers in reach and their versions, each store's health, how much there is,
the services that went missing in the last 24 hours, and each problem with its remedy.

Exit status: 0 no problems, 3 no server in reach, 4 the keys do not match, 6 some other
problem. A missing service is shown, but is no problem of the site's.`,
		Example: `  djinn status
  djinn status --json | jq -r '.problems[].detail'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := c.Node(cmd.Context())
			if err != nil {
				return err
			}
			report, err := status.Check(cmd.Context(), node)
			if err == nil {
				err = c.printStatus(report)
			}
			switch {
			case err != nil || report.OK:
				return err
			case len(report.Servers) == 0:
				return cli.ExitStatus(cli.StatusUnreachable)
			}
			return cli.ExitStatus(cli.StatusFailed)
		},
	}
}

func (c Commands) printStatus(report status.Report) error {
	if c.JSON {
		return c.Out.JSON(report)
	}
	var problems []string
	for _, p := range report.Problems {
		problems = append(problems, p.Detail, "-> "+p.Remedy)
	}
	missing := collect.Map(report.Missing[:min(len(report.Missing), mostMissingShown)], missingLine)
	if more := len(report.Missing) - len(missing); more > 0 {
		missing = append(missing, fmt.Sprintf("and %d more: see 'djinn find --gone --since 24h'", more))
	}
	for _, section := range []struct {
		title string
		lines []string
	}{
		{"servers", orNone(collect.Map(report.Servers, serverLine))},
		{"stores", orNone(collect.Map(report.Stores, storeLine))},
		{"counts", []string{countsLine(report.Counts)}},
		{"missing", missing},
		{"notes", report.Notes},
		{"problems", orNone(problems)},
	} {
		for _, line := range section.lines {
			if err := c.Out.Line(fmt.Sprintf("%-8s", section.title), line); err != nil {
				return err
			}
			section.title = ""
		}
	}
	return nil
}

func orNone(lines []string) []string {
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

func serverLine(s status.Server) string {
	line := fmt.Sprintf("%s (%s), %s", s.Host, s.Addr, cmp.Or(s.Version, "version unknown"))
	if !s.Started.IsZero() {
		line += ", up since " + localTime(s.Started)
	}
	return line
}

func storeLine(s status.Store) string {
	members := fmt.Sprintf("%d of %s in reach", s.Reachable, cli.Counted(s.Members, "member"))
	if !s.Available {
		return fmt.Sprintf("%s takes no writes, %s", s.Name, members)
	}
	return fmt.Sprintf("%s takes writes, %s, led by %s, store version %d", s.Name, members, s.Leader, s.Version)
}

func countsLine(counts status.Counts) string {
	parts := []string{cli.Counted(counts.Services, "service") + " of " + cli.Counted(counts.Types, "type")}
	if counts.StoreCounts != nil {
		mailboxes := strings.Replace(cli.Counted(counts.Mailboxes, "mailbox"), "xs", "xes", 1)
		parts = append(parts, cli.Counted(counts.Tuples, "tuple")+" in "+cli.Counted(counts.Spaces, "space"), mailboxes)
	}
	return strings.Join(parts, ", ")
}

func missingLine(e lookup.PastEvent) string {
	return fmt.Sprintf("%s %s, since %s: %s", e.Item.Types[0], e.Item.Name, e.Time.Local().Format("Mon "+time.TimeOnly), cmp.Or(e.Detail, string(e.Reason)))
}
