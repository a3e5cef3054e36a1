// Controller finds the office's devices and uses each once.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() { office.Main(office.Controller) }
