// Lamp is a dimmable lamp that others can switch.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() { office.Main(office.Lamp) }
