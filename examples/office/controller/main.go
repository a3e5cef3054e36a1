// Controller finds the office's devices and uses each once.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() {
	office.Main(office.Controller, `A controller that finds the lamp, the thermostat and the printer, and uses each once.`,
		"the `name` of the lamp to use, if there are several")
}
