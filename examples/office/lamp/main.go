// Lamp is a dimmable lamp that others can switch.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() {
	office.Main(office.Lamp, `A dimmable lamp. "djinn call lamp" lists its methods, and "djinn call lamp Changes" follows it.`,
		"the lamp's `name` (default desk)")
}
