// Djinn finds services on a LAN and lets them work together, with no configuration.
//
// Run "djinn help" for the commands, or see docs/cli.md.
package main

import "os"

func main() { os.Exit(run(os.Args[1:])) }
