package servercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/httpapi"
)

const maxValidDays = 100 * 365

func (c *Commands) Key() *cobra.Command {
	var output string
	create := &cobra.Command{
		Use:   "new -o FILE",
		Short: "Make a key for a group",
		Long: `Make a key for a group, in a new file that only you can read. Copy it to every
host, and name it there with --key-file or DJINN_KEY_FILE.`,
		Example: `  djinn key new -o site.key
  DJINN_KEY_FILE=site.key djinn serve`,
		Args:        cobra.NoArgs,
		Annotations: cli.ReadsNoSettings,
		RunE: func(*cobra.Command, []string) error {
			key := secure.NewKey()
			if err := createSecret(output, fmt.Appendf(nil, "%s  # key %s\n", key.Text(), key.Fingerprint())); err != nil {
				return err
			}
			return c.Out.Record(map[string]any{"file": output, "key": key.Fingerprint()},
				fmt.Sprintf("wrote key %s to %s; copy it to each host and set DJINN_KEY_FILE", key.Fingerprint(), output))
		},
	}
	return cli.Parent(&cobra.Command{Use: "key", Short: "Make the key that locks a group"}, withOutput(create, &output))
}

func (c *Commands) CA() *cobra.Command {
	return cli.Parent(&cobra.Command{Use: "ca", Short: "Give hosts and people names that an ACL can use"}, c.caNew(), c.caIssue())
}

func (c *Commands) caNew() *cobra.Command {
	var output string
	var days int
	cmd := &cobra.Command{
		Use:         "new -o FILE",
		Short:       "Make a site CA",
		Long:        `Make a site CA. Only "ca issue" needs the file: keep it off the hosts.`,
		Example:     "  djinn ca new -o site.ca",
		Args:        cobra.NoArgs,
		Annotations: cli.ReadsNoSettings,
		RunE: func(*cobra.Command, []string) error {
			lasts, err := validity(days)
			if err != nil {
				return err
			}
			authority, err := secure.NewAuthority("Djinn site CA", time.Now(), lasts)
			if err == nil {
				err = createSecret(output, authority.PEM())
			}
			if err != nil {
				return err
			}
			return c.Out.Record(map[string]any{"file": output}, "wrote a site CA to "+output+"; keep it off the hosts")
		},
	}
	cmd.Flags().IntVar(&days, "days", 20*365, "how many days it lasts")
	return withOutput(cmd, &output)
}

func (c *Commands) caIssue() *cobra.Command {
	var output, caFile string
	var days int
	var server bool
	cmd := &cobra.Command{
		Use:   "issue NAME --ca FILE -o FILE",
		Short: "Make the key file of a host or person",
		Long:  `Make a key file that proves its holder is NAME. Use it with --key-file or DJINN_KEY_FILE.`,
		Example: `  djinn ca issue hub --server --ca site.ca -o hub.key
  djinn ca issue alice --ca site.ca -o alice.key`,
		Args:        cobra.ExactArgs(1),
		Annotations: cli.ReadsNoSettings,
		RunE: func(_ *cobra.Command, args []string) error {
			lasts, err := validity(days)
			if err != nil {
				return err
			}
			authority, err := secure.LoadAuthority(caFile)
			if err != nil {
				return err
			}
			keyFile, err := authority.Issue(secure.Identity{Name: args[0], Server: server}, time.Now(), lasts)
			if err == nil {
				err = createSecret(output, keyFile)
			}
			if err != nil {
				return err
			}
			return c.Out.Record(map[string]any{"file": output, "name": args[0], "server": server},
				fmt.Sprintf("wrote the key of %s to %s", args[0], output))
		},
	}
	cmd.Flags().StringVar(&caFile, "ca", "", "the site CA's `FILE`")
	cmd.Flags().BoolVar(&server, "server", false, "let it run \"djinn serve\", which no ACL limits")
	cmd.Flags().IntVar(&days, "days", 10*365, "how many days it lasts, if the CA does")
	cobra.CheckErr(cmd.MarkFlagRequired("ca"))
	return withOutput(cmd, &output)
}

func (c *Commands) Token() *cobra.Command {
	var path string
	create := &cobra.Command{
		Use:   "new",
		Short: "Make a token for HTTP and the dashboard",
		Example: `  djinn token new -o http.token
  djinn serve --http :7161 --http-token-file http.token
  djinn token new >> http.token        # a second one, to rotate`,
		Args:        cobra.NoArgs,
		Annotations: cli.ReadsNoSettings,
		RunE: func(*cobra.Command, []string) error {
			token := httpapi.NewToken()
			if path == "" {
				return c.Out.Record(map[string]string{"token": token}, token)
			}
			return createSecret(path, []byte(token+"\n"))
		},
	}
	create.Flags().StringVarP(&path, "output", "o", "", "write the token to a new `FILE` that only you can read, and not to stdout")
	return cli.Parent(&cobra.Command{Use: "token", Short: "Make tokens for HTTP"}, create)
}

func withOutput(cmd *cobra.Command, path *string) *cobra.Command {
	cmd.Flags().StringVarP(path, "output", "o", "", "the `FILE` to create")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func validity(days int) (time.Duration, error) {
	if days < 1 || days > maxValidDays {
		return 0, fault.Invalidf("--days must be from 1 to %d, got %d", maxValidDays, days)
	}
	return time.Duration(days) * 24 * time.Hour, nil
}

func createSecret(path string, contents []byte) error {
	err := secure.CreateFile(path, contents)
	if errors.Is(err, fs.ErrExist) {
		return fault.Invalidf("%s exists, and a key is never overwritten; choose another name", path)
	} else if err != nil {
		return fault.Invalidf("%w", err)
	}
	return nil
}
