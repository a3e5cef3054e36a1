package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A source is one figure of one suite.
type source struct{ suite, figure string }

// A row compares a figure of Djinn's with another, or with a fixed bound if there is none.
type row struct {
	name, unit   string
	ours, theirs source
	peer         string
	// target bounds ours/theirs, or ours alone. It is a ceiling if atMost, and otherwise a floor.
	target float64
	atMost bool
}

func faster(name, unit, figure, ours, theirs, peer string, target float64) row {
	return row{name: name, unit: unit, ours: source{ours, figure}, theirs: source{theirs, figure}, peer: peer, target: target}
}

func smaller(name, unit string, ours, theirs source, peer string, target float64) row {
	return row{name: name, unit: unit, ours: ours, theirs: theirs, peer: peer, target: target, atMost: true}
}

func under(name, unit string, ours source, bound float64) row {
	return row{name: name, unit: unit, ours: ours, target: bound, atMost: true}
}

func registry(name, figure string, target float64) row {
	return faster(name, "/s", figure, "djinn-registry", "etcd-registry", "etcd", target)
}

var table = []row{
	registry("Lookup by ID", "byID", 8),
	registry("Lookup by two attributes, 10 results", "byAttributes", 15),
	registry("Lookup by type, 100 results", "byType", 4),
	registry("Register, held by a node", "register", 8),
	registry("Lease renewals, batched", "renew", 10),
	smaller("Register to watcher, 1 caller, p50", "µs", source{"djinn-registry", "watch50"}, source{"etcd-registry", "watch50"}, "etcd", 0.2),
	smaller("Register to watcher, 1 caller, p99", "µs", source{"djinn-registry", "watch99"}, source{"etcd-registry", "watch99"}, "etcd", 0.2),
	smaller("Resident memory, 100,000 items", "MiB", source{"djinn-large", "rss"}, source{"etcd-large", "rss"}, "etcd", 0.5),
	smaller("Selective lookup among 100,000, 1 caller", "µs", source{"djinn-large", "large"}, source{"djinn-large", "small"}, "a tenth of the size", 1.5),
	smaller("Take by field and put back among 1,000,000, 1 caller", "µs", source{"djinn-take", "large"}, source{"djinn-take", "small"}, "a tenth of the size", 1.5),
	under("Lookup from a node's cache, 10 results, 1 caller", "µs", source{"djinn-registry", "cached"}, 10),
	faster("Space write + take, memory", "/s", "pairs", "djinn-memory", "valkey-memory", "Valkey", 1),
	faster("Space write + take, synced", "/s", "pairs", "djinn-synced", "valkey-synced", "Valkey", 0.7),
	faster("Space write + take, synced", "/s", "pairs", "djinn-synced", "jetstream", "JetStream", 10),
	faster("Store writes, three members", "/s", "writes", "djinn-cluster", "etcd-cluster", "etcd", 3),
	faster("Bus 1→1", "/s", "oneToOne", "djinn-bus", "nats", "NATS", 1),
	faster("Bus 1→10", "/s", "oneToTen", "djinn-bus", "nats", "NATS", 1),
	faster("Bus request-reply", "/s", "requests", "djinn-bus", "nats", "NATS", 1),
	smaller("Call to a service, 1 caller, p50", "µs", source{"djinn-call", "p50"}, source{"echo", "p50"}, "raw echo", 1.5),
	faster("Calls to a service, 64 callers", "/s", "calls", "djinn-call", "echo", "raw echo", 0),
	smaller("Process start to first result, by multicast", "ms", source{"discovery", "djinn"}, source{"discovery", "avahi"}, "avahi-browse", 0.1),
	under("Process start to exit, by multicast", "ms", source{"discovery", "exit"}, 50),
	smaller("No server, 50 peers: first result", "ms", source{"peers-50", "first"}, source{"avahi-peers", "first"}, "avahi-browse", 1),
	smaller("No server, 50 peers: all results", "ms", source{"peers-50", "first"}, source{"zenoh-peers", "all"}, "Zenoh", 1),
	under("No server, 200 peers: all results", "ms", source{"peers-200", "first"}, 1000),
	under("No server, 1,000 nodes just after losing it: multicast per node", "packets", source{"orphans", "packets"}, 20),
	under("No server, 1,000 nodes just after losing it: most open per node", "connections", source{"orphans", "connections"}, 4),
	smaller("Python to Python call, 1 caller, p50", "µs", source{"python-djinn", "p50"}, source{"python-grpcio", "p50"}, "grpcio", 1),
	smaller("Python to Python call, 1 caller, p50", "µs", source{"python-djinn", "p50"}, source{"python-zenoh", "p50"}, "Zenoh", 0),
	smaller("Python import to first result", "ms", source{"python-discovery", "djinn"}, source{"python-discovery", "browse"}, "zeroconf, by type", 0.5),
	smaller("Python import to first result", "ms", source{"python-discovery", "djinn"}, source{"python-discovery", "resolve"}, "zeroconf, by name", 0.5),
	under("5,000 nodes back after an empty restart", "s", source{"herd", "back"}, 10),
	smaller("5,000 nodes: the registrar's busiest second afterwards", "% CPU", source{"herd", "peak"}, source{"herd", "mean"}, "its mean", 1.5),
	under("100 idle hosts: multicast per host and minute", "packets", source{"idle", "packets"}, 1),
	under("Size of a stripped example device", "MB", source{"size", "device"}, 9),
	under("Size of that device in memory", "MiB", source{"size", "resident"}, 15),
	under("Size of the djinn binary", "MB", source{"size", "djinn"}, 25),
}

type results struct {
	samples  map[source][]float64
	failures map[string]error
}

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return values[min(int(q*float64(len(values))), len(values)-1)]
}

func (r results) median(s source) float64 { return quantile(r.samples[s], 0.5) }

// cell gives the median, and half the range as a part of it.
func (r results) cell(s source, unit string) string {
	samples, median := r.samples[s], r.median(s)
	if len(samples) == 0 {
		return "not measured"
	}
	if unit != "/s" {
		unit = " " + unit
	}
	spread := (slices.Max(samples) - slices.Min(samples)) / 2 / max(median, math.SmallestNonzeroFloat64)
	return fmt.Sprintf("%s%s ±%.0f%%", number(median), unit, 100*min(spread, 9.99))
}

// outcome is the number that the row's target bounds. It is NaN if a suite failed.
func (r results) outcome(w row) (value float64, holds bool) {
	if value = r.median(w.ours); w.peer != "" {
		value /= r.median(w.theirs)
	}
	return value, w.atMost && value <= w.target || !w.atMost && value >= w.target
}

// number keeps three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func render(rows []row, r results) string {
	var out strings.Builder
	out.WriteString("| Work | Djinn | Beside | Ratio | Target | |\n|---|---|---|---|---|---|\n")
	for _, w := range rows {
		value, holds := r.outcome(w)
		beside, ratio, target := "", "", "≥ "
		if w.atMost {
			target = "≤ "
		}
		if target += number(w.target); w.peer == "" {
			target += " " + w.unit
		} else {
			beside, ratio, target = w.peer+": "+r.cell(w.theirs, w.unit), number(value)+"×", target+"×"
		}
		verdict := "**miss**"
		switch {
		case math.IsNaN(value):
			ratio, verdict = "", "**failed**"
		case w.target == 0:
			target, verdict = "", ""
		case holds:
			verdict = "holds"
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s | %s |\n", w.name, r.cell(w.ours, w.unit), beside, ratio, target, verdict)
	}
	return out.String()
}
