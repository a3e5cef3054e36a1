// Manual writes djinn's man pages and shell completions, laid out as under /usr/share.
//
//	go run ./packaging/manual VERSION DIR
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/commands"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: manual VERSION DIR")
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(version, dir string) error {
	app := &cli.App{Version: version}
	root := app.Root(commands.All(app))
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	files := map[string][]byte{
		"bash-completion/completions/djinn":    bash.Bytes(),
		"zsh/vendor-completions/_djinn":        zsh.Bytes(),
		"fish/vendor_completions.d/djinn.fish": fish.Bytes(),
	}
	for pending := []*cobra.Command{root}; len(pending) > 0; pending = append(pending[1:], subcommands(pending[0])...) {
		files["man/man1/"+pageName(pending[0])+".1"] = manPage(pending[0], version)
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
