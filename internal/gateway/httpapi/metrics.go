package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/djinn/djinn/internal/store/admin"
)

const (
	// collectTimeout keeps a scrape inside Prometheus's default of 10 s.
	collectTimeout = 3 * time.Second
	// maxSpaceSeries keeps short-lived spaces from flooding Prometheus.
	maxSpaceSeries = 256
)

// newMetrics uses a registry of its own, since a process may embed several servers.
func newMetrics(ctx context.Context, g *Gateway) (requests *prometheus.CounterVec, handler http.Handler) {
	requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "djinn_http_requests_total", Help: "HTTP requests answered, by route and status.",
	}, []string{"route", "code"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), requests, collector{ctx, g})
	return requests, promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(g.config.Logger.Handler(), slog.LevelWarn),
	})
}

func (g *Gateway) serveMetrics(x *exchange) error {
	g.metrics.ServeHTTP(x.w, x.r)
	return nil
}

// A scrape takes the figures of one collection.
type scrape chan<- prometheus.Metric

func (s scrape) counter(name, help string, count uint64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(count))
}

func (s scrape) gauge(name, help string, value int, labels prometheus.Labels) {
	// It fails only for a peer's name that is not UTF-8.
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value)); err == nil {
		s <- metric
	}
}

// A collector asks the services at each scrape. One that does not answer has no figures.
type collector struct {
	ctx context.Context
	g   *Gateway
}

// Describe sends nothing, which lets the series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, lookup := scrape(metrics), c.g.config.Registrar.Stats()
	out.gauge("djinn_lookup_items", "Items that this registrar holds.", lookup.Items, nil)
	out.gauge("djinn_lookup_item_bytes", "The encoded size of those items.", lookup.Bytes, nil)
	out.gauge("djinn_lookup_watches", "Open watches, those of caches included.", lookup.Watches, nil)
	out.counter("djinn_lookup_registrations_total", "Registrations accepted.", lookup.Registrations)
	out.counter("djinn_lookup_expiries_total", "Items whose lease ran out.", lookup.Expirations)
	out.counter("djinn_lookup_queries_total", "Lookups answered.", lookup.Lookups)
	out.gauge("djinn_http_streams", "Event streams that are read, or kept for a reader to resume.", c.g.streams.len(), nil)
	registrars, _ := c.g.node.Finder().Current()
	out.gauge("djinn_registrars", "Registrars in reach, this one included.", len(registrars), nil)

	ctx, cancel := context.WithTimeout(c.ctx, collectTimeout)
	defer cancel()
	if bus, err := c.g.node.Bus().Stats(ctx); err == nil {
		out.counter("djinn_bus_published_total", "Messages from this server's own clients.", bus.Published)
		out.counter("djinn_bus_received_total", "Messages from other servers.", bus.Received)
		out.counter("djinn_bus_delivered_total", "Messages sent to subscribers.", bus.Delivered)
		out.counter("djinn_bus_lost_total", "Messages that subscribers were told they may have missed.", bus.Lost)
		out.counter("djinn_bus_repairs_total", "Packets sent again on request.", bus.Repairs)
	}
	c.collectStores(ctx, out)
}

func (c collector) collectStores(ctx context.Context, out scrape) {
	stores, _ := c.g.stores(ctx)
	for _, store := range stores {
		labels := prometheus.Labels{"store": store.Name, "id": store.ID.String()}
		out.gauge("djinn_store_available", "1 while the store has a leader with a majority, whose disk takes writes.", oneIf(store.Outage() == nil), labels)
		out.gauge("djinn_store_problems", "Rival stores of its name, and retired data that nobody has settled.", len(store.Problems), labels)
		for _, m := range store.Members {
			labels := prometheus.Labels{"store": store.Name, "member": m.ID.String(), "host": m.Host, "role": string(m.Role)}
			out.gauge("djinn_store_member_up", "1 while the member is in reach and its disk takes writes.", oneIf(m.Reachable && m.Problem == ""), labels)
			out.gauge("djinn_store_member_behind", "Log entries that the member has yet to store.", int(m.Behind), labels)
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
			labels := prometheus.Labels{"space": space.Name}
			out.gauge("djinn_space_tuples", "Tuples that can be taken.", space.Tuples, labels)
			out.gauge("djinn_space_claimed", "Tuples that are claimed.", space.Claimed, labels)
			out.gauge("djinn_space_waiters", "Blocked reads, takes and claims.", space.Waiters, labels)
		}
	}
	out.gauge("djinn_store_bytes", "What all spaces count for against the store's limit.", bytes, nil)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
