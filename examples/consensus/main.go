// Consensus shows what two devices can and cannot agree on with shared registers.
package main

import "os"

func main() { printVerdicts(os.Stdout) }
