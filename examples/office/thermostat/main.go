// Thermostat is a thermostat that tells subscribers the temperature.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() {
	office.Main(office.Thermostat, `A thermostat. Follow it with "djinn call thermostat Readings".`,
		"the thermostat's `name` (default wall)")
}
