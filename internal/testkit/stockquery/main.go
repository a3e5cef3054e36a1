// Stockquery prints the registrars that hashicorp/mdns finds with its default settings.
package main

import (
	"fmt"
	"log"

	"github.com/hashicorp/mdns"
)

func main() {
	entries := make(chan *mdns.ServiceEntry, 64)
	if err := mdns.Lookup("_djinn._tcp", entries); err != nil {
		log.Fatal(err)
	}
	close(entries)
	for entry := range entries {
		fmt.Println(entry.AddrV4, entry.Port, entry.Info)
	}
}
