package httpapi

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/djinn/djinn/internal/store/admin"
)

const (
	// collectTimeout keeps a scrape inside Prometheus's default of 10 s.
	collectTimeout = 3 * time.Second
	// maxSpaceSeries keeps short-lived spaces from flooding Prometheus.
	maxSpaceSeries = 256
)

var (
	storeAvailable = describe("djinn_store_available", "1 while the store has a leader with a majority.", "store", "id")
	memberUp       = describe("djinn_store_member_up", "1 while the member is in reach and its disk takes writes.", "store", "member", "host", "role")
	memberBehind   = describe("djinn_store_member_behind", "Log entries that the member has yet to store.", "store", "member", "host", "role")
	spaceTuples    = describe("djinn_space_tuples", "Tuples that can be taken.", "space")
	spaceClaimed   = describe("djinn_space_claimed", "Tuples that are claimed.", "space")
	spaceWaiters   = describe("djinn_space_waiters", "Blocked reads, takes and claims.", "space")
	storeBytes     = describe("djinn_store_bytes", "What all spaces count for against the store's limit.")

	busPublished = describe("djinn_bus_published_total", "Messages from this server's own clients.")
	busReceived  = describe("djinn_bus_received_total", "Messages from other servers.")
	busDelivered = describe("djinn_bus_delivered_total", "Messages sent to subscribers.")
	busLost      = describe("djinn_bus_lost_total", "Messages that subscribers were told they may have missed.")
	busRepairs   = describe("djinn_bus_repairs_total", "Packets sent again on request.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// A groupCollector asks the services at each scrape. One that does not answer has no figures.
type groupCollector struct {
	ctx context.Context
	g   *Gateway
}

// Describe sends nothing, which lets the series come and go.
func (groupCollector) Describe(chan<- *prometheus.Desc) {}

func (c groupCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(c.ctx, collectTimeout)
	defer cancel()
	if stats, err := c.g.node.Bus().Stats(ctx); err == nil {
		for desc, count := range map[*prometheus.Desc]uint64{
			busPublished: stats.Published, busReceived: stats.Received, busDelivered: stats.Delivered, busLost: stats.Lost, busRepairs: stats.Repairs,
		} {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count))
		}
	}
	c.collectStores(ctx, func(desc *prometheus.Desc, value float64, labels ...string) {
		// It fails only for a peer's name that is not UTF-8.
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			out <- metric
		}
	})
}

func (c groupCollector) collectStores(ctx context.Context, gauge func(*prometheus.Desc, float64, ...string)) {
	stores, _ := admin.All(ctx, c.g.node.Client)
	for _, store := range stores {
		gauge(storeAvailable, oneIf(store.Available), store.Name, store.ID.String())
		for _, m := range store.Members {
			labels := []string{store.Name, m.ID.String(), m.Host, string(m.Role)}
			gauge(memberUp, oneIf(m.Reachable && m.Problem == ""), labels...)
			gauge(memberBehind, float64(m.Behind), labels...)
		}
	}
	if !slices.ContainsFunc(stores, func(store admin.Status) bool { return store.Available }) {
		return
	}
	spaces, err := c.g.store.Spaces(ctx)
	if err != nil {
		return
	}
	bytes := 0
	for i, space := range spaces {
		if bytes += space.Bytes; i < maxSpaceSeries {
			gauge(spaceTuples, float64(space.Tuples), space.Name)
			gauge(spaceClaimed, float64(space.Claimed), space.Name)
			gauge(spaceWaiters, float64(space.Waiters), space.Name)
		}
	}
	gauge(storeBytes, float64(bytes))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
