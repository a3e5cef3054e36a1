package doctor

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/mdns"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/discovery/wire"
)

// stockWait is how long hashicorp/mdns listens, as by its own default.
const stockWait = time.Second

// A stockOpinion is what hashicorp/mdns finds. It shares no rules with our browser.
type stockOpinion struct {
	// skipped is why it was not asked at all.
	skipped error
	queries []stockQuery
}

// A stockQuery is one question, over IPv4 on one interface.
type stockQuery struct {
	iface network.Interface
	// targets holds the servers found, as by srvTarget.
	targets []string
	err     error
}

// srvTarget names a server by its SRV record, which the library passes on unchanged.
func srvTarget(host string, port int) string {
	return net.JoinHostPort(strings.ToLower(strings.TrimSuffix(host, ".")), strconv.Itoa(port))
}

// askStockClient returns nil if ctx has a network of its own, which the library cannot use.
func askStockClient(ctx context.Context, used []network.Interface, wait time.Duration) *stockOpinion {
	if network.From(ctx) != network.From(context.Background()) {
		return nil
	}
	opinion := &stockOpinion{skipped: checkDefaultInterface(used)}
	if opinion.skipped != nil {
		return opinion
	}
	for _, iface := range used {
		if _, err := iface.MulticastSource(mdnsGroup.Addr()); err == nil {
			opinion.queries = append(opinion.queries, stockQuery{iface: iface})
		}
	}
	var asking sync.WaitGroup
	for i := range opinion.queries {
		asking.Go(func() { opinion.queries[i].ask(ctx, min(wait, stockWait)) })
	}
	asking.Wait()
	return opinion
}

var mdnsGroup = netip.MustParseAddrPort("224.0.0.251:5353")

// checkDefaultInterface fails unless the system routes multicast to one of used. The library joins the
// group there whatever interface it is given, and a join is itself a packet.
func checkDefaultInterface(used []network.Interface) error {
	routed, err := network.RoutedInterfaces(mdnsGroup.Addr())
	if err != nil {
		return fmt.Errorf("it needs a route for IPv4 multicast, and none was found: %w", err)
	}
	for _, iface := range routed {
		if !slices.ContainsFunc(used, func(i network.Interface) bool { return i.Index == iface.Index }) {
			return fmt.Errorf("it could also join the group on %s, which is not in use", iface.Name)
		}
	}
	return nil
}

func (q *stockQuery) ask(ctx context.Context, wait time.Duration) {
	// The library drops an entry that does not fit, and writes to entries until it returns.
	entries := make(chan *mdns.ServiceEntry, 4*maxHeard)
	q.err = mdns.QueryContext(ctx, &mdns.QueryParam{
		Service: wire.ServiceType, Timeout: wait, Entries: entries, DisableIPv6: true, Logger: log.New(io.Discard, "", 0),
		Interface: &net.Interface{Index: q.iface.Index, Name: q.iface.Name, MTU: q.iface.MTU, Flags: q.iface.Flags},
	})
	close(entries)
	for entry := range entries {
		if strings.HasSuffix(entry.Name, "."+wire.ServiceType+".local.") { // It reports whatever it overhears.
			q.targets = append(q.targets, srvTarget(entry.Host, entry.Port))
		}
	}
}

// judgeStockOpinion finds no fault, since Djinn does not depend on that client.
func (e *evidence) judgeStockOpinion() (findings []Finding) {
	add := func(level Level, subject, detail, remedy string) {
		findings = append(findings, Finding{Level: level, Check: "stock-client", Subject: subject, Detail: "hashicorp/mdns " + detail, Remedy: remedy})
	}
	switch {
	case e.stock == nil:
		return nil
	case e.stock.skipped != nil:
		add(Note, "", "was not asked: "+e.stock.skipped.Error(), "")
		return findings
	}
	var asked []string
	finders := map[string][]string{}
	for _, q := range e.stock.queries {
		if q.err != nil {
			add(Note, q.iface.Name, "could not ask: "+q.err.Error(), "")
			continue
		}
		asked = append(asked, q.iface.Name)
		for _, target := range slices.Compact(slices.Sorted(slices.Values(q.targets))) {
			finders[target] = append(finders[target], q.iface.Name)
		}
	}
	if asked == nil {
		return findings
	}
	unheard := len(finders)
	for _, l := range e.candidates {
		on := finders[l.target]
		if on != nil {
			unheard--
		}
		switch {
		case l.locator || !e.wants(l):
		case on != nil:
			add(OK, l.name, "finds it too, asking on "+strings.Join(on, ", "), "")
		default:
			add(Warning, l.name, "does not find it, asking over IPv4 on "+strings.Join(asked, ", "),
				"such clients need an IPv4 address, and their answers come by unicast: let in UDP from port 5353 through this machine's firewall")
		}
	}
	if unheard > 0 {
		add(Warning, "", fmt.Sprintf("finds servers that Djinn did not hear: %d", unheard), "run doctor again, with a longer --timeout")
	} else if findings == nil {
		add(Note, "", "finds no server of these groups either, asking on "+strings.Join(asked, ", "), "")
	}
	return findings
}
