// Printer is a printer that takes jobs and streams their progress.
package main

import "github.com/djinn/djinn/examples/office/internal/office"

func main() {
	office.Main(office.Printer, `A printer that takes jobs. "djinn call printer" lists its methods.`,
		"the printer's `name` (default hp-3)")
}
