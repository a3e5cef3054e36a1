package resolver_test

import (
	"context"
	"log"
	"net/http"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/resolver"
)

func Example() {
	ctx := context.Background()
	node, err := djinn.Join(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	services := resolver.New(node.Client, resolver.Config{
		Any:   true,
		Hosts: map[string]lookup.Template{"fast-printer": lookup.Type("printer").Where("ppm>=20")},
	})
	defer services.Close()

	client := &http.Client{Transport: services}
	response, err := client.Get("http://kitchen.thermometer.djinn/metrics")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()

	conn, err := services.DialContext(ctx, "tcp", "fast-printer")
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}
