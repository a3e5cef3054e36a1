package cli

import (
	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/gateway/httpapi"
)

func init() { commands = append(commands, tokenCommand) }

func tokenCommand(a *app) *cobra.Command {
	var path string
	create := &cobra.Command{
		Use:   "new",
		Short: "Make a token for HTTP and the dashboard",
		Example: `  djinn token new -o http.token
  djinn serve --http :7161 --http-token-file http.token
  djinn token new >> http.token        # a second one, to rotate`,
		Args:        cobra.NoArgs,
		Annotations: readsNoSettings,
		RunE: func(*cobra.Command, []string) error {
			token := httpapi.NewToken()
			if path == "" {
				return a.out.record(map[string]string{"token": token}, token)
			}
			return createSecret(path, []byte(token+"\n"))
		},
	}
	create.Flags().StringVarP(&path, "output", "o", "", "write the token to a new `FILE` that only you can read, and not to stdout")
	cmd := &cobra.Command{Use: "token", Short: "Make tokens for HTTP"}
	cmd.AddCommand(create)
	return cmd
}
