package cli

import (
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
)

func init() { commands = append(commands, registrarsCommand) }

type registrarLine struct {
	ID     uuid.UUID `json:"id"`
	Host   string    `json:"host"`
	Addr   string    `json:"addr"`
	Groups []string  `json:"groups"`
}

func registrarsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "registrars",
		Short: "List the servers in reach",
		Example: `  djinn registrars
  djinn registrars --group '*'      # of every group`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.node(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := within(cmd.Context(), a.timeout)
			defer cancel()
			registrars, err := node.Finder().Await(ctx)
			if err != nil {
				return err
			}
			lines := make([]registrarLine, len(registrars))
			for i, r := range registrars {
				lines[i] = registrarLine{r.ID, r.Host, r.Addr, r.Groups}
			}
			return printList(a.out, lines, []string{"HOST", "ADDRESS", "GROUPS", "ID"}, func(r registrarLine) []string {
				return []string{r.Host, r.Addr, strings.Join(r.Groups, ","), r.ID.String()}
			})
		},
	}
}
