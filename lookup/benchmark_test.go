package lookup_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/djinntest"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// These have client and registrar in one process, so that one profile shows
// both. The module in bench/ measures them apart, beside their peers.

const benchItems = 10_000

type Details struct{ Zone, Tier, Notes string }

func benchItem(i int) lookup.Item {
	return lookup.Item{
		ID: uuid.UUID{1, byte(i), byte(i >> 8), byte(i >> 16)}, Types: []string{fmt.Sprint("type-", i/100)}, Name: fmt.Sprint("service-", i),
		Endpoints:  []lookup.Endpoint{{Protocol: "tcp", Addr: "192.0.2.1:80"}},
		Attributes: tuple.Of(Details{fmt.Sprint("zone-", i%5), fmt.Sprint("tier-", i%2), strings.Repeat("n", 170)}),
	}
}

func BenchmarkRegistry(b *testing.B) {
	ctx := b.Context()
	node := djinntest.Start(b).Join()
	var byID, selective, byType []lookup.Template
	for i := range benchItems {
		item := benchItem(i)
		if _, err := node.Register(ctx, item, lookup.Lease(time.Hour)); err != nil {
			b.Fatal(err)
		}
		byID, byType = append(byID, lookup.ByID(item.ID)), append(byType, lookup.Type(item.Types[0]))
		selective = append(selective, byType[i].Where(fmt.Sprint("zone=zone-", i%5), fmt.Sprint("tier=tier-", i%2)))
	}

	var next atomic.Int64
	run := func(name string, op func(i int) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := op(int(next.Add(1))); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
	decoded := func(items []lookup.Item, want int) error {
		for _, item := range items {
			if _, ok := lookup.Attribute[Details](item); ok {
				want--
			}
		}
		if want != 0 {
			return fmt.Errorf("%d items are missing", want)
		}
		return nil
	}
	asking := func(templates []lookup.Template, want int) func(int) error {
		return func(i int) error {
			items, err := node.Lookup(ctx, templates[i*7919%benchItems])
			if err != nil {
				return err
			}
			return decoded(items, want)
		}
	}
	run("ByID", asking(byID, 1))
	run("Selective", asking(selective, 10))
	run("ByType", asking(byType, 100))

	cache, err := node.NewCache(lookup.Template{})
	if err != nil || cache.Synced(ctx) != nil {
		b.Fatal("the cache did not fill: ", err)
	}
	run("Cached", func(i int) error {
		if n := len(cache.Lookup(selective[i*7919%benchItems])); n != 10 {
			return fmt.Errorf("got %d items", n)
		}
		return nil
	})
	cache.Close()

	echo := remote.Methods{"Echo": remote.Func(func(_ context.Context, d Details) (Details, error) { return d, nil })}
	if _, err := node.Register(ctx, lookup.Item{Types: []string{"echo"}}, lookup.Handler(echo)); err != nil {
		b.Fatal(err)
	}
	service, details := node.Service(lookup.Type("echo")), Details{Notes: strings.Repeat("n", 280)}
	run("Call", func(int) error {
		_, err := remote.Call[Details](ctx, service, "Echo", details)
		return err
	})
	run("Register", func(i int) error {
		registration, err := node.Register(ctx, benchItem(benchItems+i%benchItems*8))
		if err != nil {
			return err
		}
		return registration.Close()
	})
}

func BenchmarkAttribute(b *testing.B) {
	item := benchItem(1)
	b.ReportAllocs()
	for b.Loop() {
		if _, ok := lookup.Attribute[Details](item); !ok {
			b.Fatal("no details")
		}
	}
}
