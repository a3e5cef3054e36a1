// Thermostat is a thermostat that tells subscribers the temperature.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() { office.Main(office.Thermostat) }
