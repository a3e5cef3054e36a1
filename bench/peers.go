package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
)

// numbered returns the names prefix0, prefix1 and so on.
func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// djinnPeers times find with no server, against hosts that each hold a printer. A run that misses some never got them all.
func djinnPeers(size int) suite {
	return func(b *bench) figures {
		binary, hosts := b.build(djinnProgram), numbered("printer", size)
		l := b.lan(append(hosts, "client")...)
		for _, host := range hosts {
			l.start(host, binary, "register", "printer", "--port", "631")
		}
		b.sleep(8 * time.Second) // the announcements end
		var took []float64
		fewest := size
		for range 9 {
			first, _, found := l.time("client", ":631", binary, "find", "printer", "--addr")
			if found < size {
				first = math.Inf(1)
			}
			took, fewest = append(took, first), min(fewest, found)
			b.sleep(time.Second)
		}
		return figures{"first": quantile(took, 0.5), "fewest": float64(fewest)}
	}
}

// avahiPeers is djinnPeers for 50 hosts that each run Avahi. Each client's cache is empty.
func avahiPeers(b *bench) figures {
	hosts := numbered("printer", 50)
	l := b.lan(hosts...)
	for _, host := range hosts {
		l.run("avahi", host)
		l.start(host, "avahi-publish", "--service", host, "_ipp._tcp", "631")
	}
	b.sleep(8 * time.Second)
	var took []float64
	for _, client := range numbered("client", 5) {
		l.run("up", client)
		l.run("avahi", client)
		b.sleep(2 * time.Second)
		first, _, found := l.time(client, ";631;", avahiBrowse...)
		b.expect(found >= len(hosts), fmt.Sprint(found, " printers"))
		took = append(took, first)
	}
	return figures{"first": quantile(took, 0.5)}
}

// zenohPeers is djinnPeers for 50 hosts that each declare a liveliness token.
func zenohPeers(b *bench) figures {
	const script = "liveliness.py"
	python := b.python()
	hosts := numbered("printer", 50)
	l := b.lan(append(hosts, "client")...)
	for _, host := range hosts {
		l.start(host, python, script, "declare", host)
	}
	ask := func() (first, all float64) {
		fields := strings.Fields(l.run("on", "client", python, script, "ask", fmt.Sprint(len(hosts))))
		return b.parse(fields[0]), b.parse(fields[1])
	}
	ask() // waits until they are all there
	var firsts, alls []float64
	for range 5 {
		b.sleep(time.Second)
		first, all := ask()
		firsts, alls = append(firsts, first), append(alls, all)
	}
	return figures{"first": quantile(firsts, 0.5), "all": quantile(alls, 0.5)}
}

// orphans kills the server of 1,000 nodes, and counts what they do in the next half minute.
func orphans(b *bench) figures {
	const racks, perRack, window = 10, 100, 30 * time.Second
	binary, hosts := b.build(djinnProgram), numbered("rack", racks)
	l := b.lan(append(hosts, "server", "controller", "bystander")...)
	for _, host := range append(hosts, "server", "controller", "bystander") {
		l.run("on", host, "sysctl", "-w", "net.ipv6.conf.all.disable_ipv6=1")
	}
	server := l.start("server", binary, "serve", "--memory")
	l.start("controller", binary, "register", "controller")
	for i, host := range hosts {
		l.start(host, b.self(), roleFlag, "rack", fmt.Sprint(perRack))
		b.until(func() error {
			b.sleep(time.Second)
			// The status is 1 until the first has registered.
			if n := strings.Count(l.run("on", "server", "sh", "-c", `"$0" find sensor --json --locator localhost || true`, binary), "\n"); n < (i+1)*perRack {
				return fmt.Errorf("only %d nodes are registered", n)
			}
			return nil
		})
	}
	b.sleep(15 * time.Second) // the nodes' first questions end
	heard := func() float64 {
		return b.parse(strings.TrimSpace(l.run("on", "bystander", "cat", "/sys/class/net/lan0/statistics/rx_packets")))
	}
	before, most := heard(), 0
	server.kill()
	for end := time.Now().Add(window); time.Now().Before(end); b.sleep(2 * time.Second) {
		ends := 0
		for _, host := range append(hosts, "controller") {
			ends += strings.Count(l.run("on", host, "ss", "-Htn", "state", "established"), "\n")
		}
		most = max(most, ends/2)
	}
	packets := heard() - before
	b.expect(packets >= racks*perRack, "the announcements heard")
	return figures{"packets": packets / (racks * perRack), "connections": float64(most) / (racks * perRack)}
}

// runRack runs nodes that each hold a sensor and watch the controller. The first also watches every sensor.
func runRack(args []string) {
	var count int
	if _, err := fmt.Sscan(args[0], &count); err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for i := range count {
		node, err := djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Interfaces("lan0"), djinn.Logger(slog.New(slog.DiscardHandler)))
		if err == nil {
			_, err = node.Register(ctx, lookup.Item{Types: []string{"sensor"}}, lookup.RandomID())
		}
		if err == nil {
			_, err = node.NewCache(lookup.Type("controller"))
		}
		if err == nil && i == 0 {
			_, err = node.NewCache(lookup.Type("sensor"))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	time.Sleep(suiteTimeout)
}
