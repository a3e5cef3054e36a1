// Djinn finds services on a LAN and lets them work together, with no configuration.
//
// Run "djinn help" for the commands, or see docs/reference/cli.md.
package main

import (
	"os"

	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/commands"
)

// release is set when an archive is built: -ldflags "-X main.release=v1.2.3".
var release string

func main() { os.Exit(cli.Run(release, commands.All, os.Args[1:])) }
