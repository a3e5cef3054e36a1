package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
)

// herd restarts a registrar, empty, under 5,000 nodes that each have a connection and an item.
func herd(b *bench) figures {
	const size, secondsWatched = 5000, 12
	addr := b.freeAddr()
	server := b.serve(addr, "--memory")
	nodes, members := make([]*djinn.Node, size), lookup.Type("member")
	for i := range nodes {
		nodes[i] = b.join(addr)
	}
	b.preload(size, func(i int) {
		s := serviceOf(i)
		s.Type = "member"
		_, err := nodes[i].Register(b.ctx, s.item())
		b.check(err)
	})
	awaitAll := func() {
		b.until(func() error {
			_, total, err := nodes[0].LookupN(b.ctx, members, 0)
			if err == nil && total < size {
				b.sleep(50 * time.Millisecond)
				err = fmt.Errorf("only %d nodes are registered", total)
			}
			return err
		})
	}
	awaitAll()
	server.kill()
	began := time.Now()
	server = b.serve(addr, "--memory")
	awaitAll()
	back := time.Since(began).Seconds()

	b.sleep(time.Second)
	var load []float64
	start := server.cpu()
	for last := start; len(load) < secondsWatched; {
		b.sleep(time.Second)
		now := server.cpu()
		load, last = append(load, now-last), now
	}
	mean := (server.cpu() - start) / secondsWatched
	_, total, err := nodes[0].LookupN(b.ctx, members, 0)
	b.check(err)
	b.expect(total == size, "the number of nodes that stayed")
	return figures{"back": back, "peak": slices.Max(load), "mean": mean}
}

func sizes(b *bench) figures {
	megabytes := func(p program) float64 {
		info, err := os.Stat(b.build(p))
		b.check(err)
		return float64(info.Size()) / 1e6
	}
	addr, _ := b.serveOne("--memory")
	device := b.start("env", "DJINN_IFACE=lo", "DJINN_LOCATOR="+addr, "DJINN_STATE="+b.tempDir(), b.build(deviceProgram))
	_, err := b.join(addr).Await(b.ctx, lookup.Type("lamp"), 1)
	b.check(err)
	b.sleep(time.Second)
	return figures{"device": megabytes(deviceProgram), "djinn": megabytes(djinnProgram), "resident": device.resident()}
}
