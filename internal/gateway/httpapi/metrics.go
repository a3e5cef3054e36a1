package httpapi

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics has a registry of its own, since a process may embed several servers.
type metrics struct {
	requests *prometheus.CounterVec
	handler  http.Handler
}

func newMetrics(ctx context.Context, g *Gateway) *metrics {
	gauge := func(name, help string, read func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	counter := func(name, help string, read func() uint64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	lookup := g.config.Registrar.Stats
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "djinn_http_requests_total", Help: "HTTP requests answered, by route and status.",
	}, []string{"route", "code"})

	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		requests,
		groupCollector{ctx, g},
		gauge("djinn_lookup_items", "Items that this registrar holds.", func() int { return lookup().Items }),
		gauge("djinn_lookup_item_bytes", "The encoded size of those items.", func() int { return lookup().Bytes }),
		gauge("djinn_lookup_watches", "Open watches, those of caches included.", func() int { return lookup().Watches }),
		counter("djinn_lookup_registrations_total", "Registrations accepted.", func() uint64 { return lookup().Registrations }),
		counter("djinn_lookup_expiries_total", "Items whose lease ran out.", func() uint64 { return lookup().Expirations }),
		counter("djinn_lookup_queries_total", "Lookups answered.", func() uint64 { return lookup().Lookups }),
		gauge("djinn_http_streams", "Event streams that are read, or kept for a reader to resume.", g.streams.len),
		gauge("djinn_registrars", "Registrars in reach, this one included.", func() int {
			registrars, _ := g.node.Finder().Current()
			return len(registrars)
		}),
	)
	return &metrics{requests: requests, handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(g.config.Logger.Handler(), slog.LevelWarn),
	})}
}

func (g *Gateway) serveMetrics(x *exchange) error {
	g.metrics.handler.ServeHTTP(x.w, x.r)
	return nil
}
