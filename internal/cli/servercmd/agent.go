package servercmd

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/agent"
)

func (c *Commands) Agent() *cobra.Command {
	return &cobra.Command{
		Use:   "agent",
		Short: "Be the node of a program in another language, over stdin and stdout",
		Long: `Join the group for the program that starts this command, with that program's own key and
rights. The two speak JSON-RPC 2.0, a message to a line, as docs/reference/agent.md describes.
When stdin closes, all that the program held is given back. The Python package runs this for you.`,
		Example: `  (echo '{"jsonrpc":"2.0","id":1,"method":"listServices"}'; sleep 1) | djinn agent`,
		Args:    cobra.NoArgs,
		RunE: c.WithNode(func(ctx context.Context, node *djinn.Node, _ []string) error {
			signal.Ignore(syscall.SIGPIPE) // The program's death must leave time to give things back.
			in := os.Stdin
			if info, err := in.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
				signal.Ignore(os.Interrupt) // Ctrl-C is for the program to act on.
				in = polledStdin()
			}
			return cli.UntilStopped(ctx, agent.Serve(ctx, node, in, os.Stdout))
		}),
	}
}
