package main

import (
	"fmt"
	"time"
)

// A source is one figure of one suite.
type source struct {
	setup
	figure string
}

func from(suite, figure string) source { return source{setup{suite: suite}, figure} }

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
	return row{name: name, unit: unit, ours: from(ours, figure), theirs: from(theirs, figure), peer: peer, target: target}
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

// at returns the row for a round trip of so many milliseconds.
func (r row) at(ms int, target float64) row {
	r.name, r.target = fmt.Sprintf("%s, round trip %d ms", r.name, ms), target
	r.ours.roundTrip = time.Duration(ms) * time.Millisecond
	r.theirs.roundTrip = r.ours.roundTrip
	return r
}

var (
	lookupByID    = registry("Lookup by ID", "byID", 10)
	registering   = registry("Register, held by a node", "register", 10)
	spaceInMemory = faster("Space write + take, memory", "/s", "pairs", "djinn-memory", "valkey-memory", "Valkey", 1.2)
	busOneToOne   = faster("Bus 1→1", "/s", "oneToOne", "djinn-bus", "nats", "NATS", 1.1)
)

var table = []row{
	lookupByID,
	registry("Lookup by two attributes, 10 results", "byAttributes", 6),
	registry("Lookup by type, 100 results", "byType", 4),
	registering,
	registry("Lease renewals, batched", "renew", 10),
	smaller("Register to watcher, 1 caller, p50", "µs", from("djinn-registry", "watch50"), from("etcd-registry", "watch50"), "etcd", 0.2),
	smaller("Register to watcher, 1 caller, p99", "µs", from("djinn-registry", "watch99"), from("etcd-registry", "watch99"), "etcd", 0.2),
	smaller("Resident memory, 100,000 items", "MiB", from("djinn-large", "rss"), from("etcd-large", "rss"), "etcd", 0.5),
	smaller("Resident memory without mapped files, 100,000 items", "MiB", from("djinn-large", "anonymous"), from("etcd-large", "anonymous"), "etcd", 0),
	smaller("Selective lookup among 100,000, 1 caller", "µs", from("djinn-large", "large"), from("djinn-large", "small"), "a tenth of the size", 1.5),
	smaller("Take by field and put back among 1,000,000, 1 caller", "µs", from("djinn-take", "large"), from("djinn-take", "small"), "a tenth of the size", 1.5),
	under("Lookup from a node's cache, 10 results, 1 caller", "µs", from("djinn-registry", "cached"), 10),
	spaceInMemory,
	faster("Space write + take, synced", "/s", "pairs", "djinn-synced", "valkey-synced", "Valkey", 1),
	faster("Space write + claim + ack, synced", "/s", "jobs", "djinn-claims", "jetstream", "JetStream", 10),
	faster("Store writes, three members", "/s", "writes", "djinn-cluster", "etcd-cluster", "etcd", 5),
	busOneToOne,
	faster("Bus 1→10", "/s", "oneToTen", "djinn-bus", "nats", "NATS", 1.3),
	faster("Bus request-reply", "/s", "requests", "djinn-bus", "nats", "NATS", 1),
	lookupByID.at(2, 0), lookupByID.at(10, 0),
	registering.at(2, 0), registering.at(10, 0),
	spaceInMemory.at(2, 0.9), spaceInMemory.at(10, 0.9),
	busOneToOne.at(2, 0.9), busOneToOne.at(10, 0.9),
	smaller("Call to a service, 1 caller, p50", "µs", from("djinn-call", "p50"), from("echo", "p50"), "raw echo", 1.5),
	faster("Calls to a service, 64 callers", "/s", "calls", "djinn-call", "echo", "raw echo", 0.6),
	smaller("Process start to first result", "ms", from("discovery", "djinn"), from("discovery", "avahiWarm"), "Avahi, warm", 0.5),
	smaller("Process start to first result", "ms", from("discovery", "djinn"), from("discovery", "avahiCold"), "Avahi, cold", 0.1),
	under("Process start to exit", "ms", from("discovery", "djinnExit"), 50),
	smaller("No server, 50 peers: first result", "ms", from("peers-50", "first"), from("avahi-peers", "first"), "Avahi, cold", 1),
	smaller("No server, 50 peers: all results", "ms", from("peers-50", "first"), from("zenoh-peers", "all"), "Zenoh", 1),
	under("No server, 200 peers: all results", "ms", from("peers-200", "first"), 1000),
	{name: "No server, 50 peers: fewest listed", unit: "peers", ours: from("peers-50", "fewest"), target: 50},
	{name: "No server, 200 peers: fewest listed", unit: "peers", ours: from("peers-200", "fewest"), target: 200},
	under("No server, 1,000 nodes just after losing it: multicast per node", "packets", from("orphans", "packets"), 20),
	under("No server, 1,000 nodes just after losing it: most open per node", "connections", from("orphans", "connections"), 4),
	smaller("Python to Python call, 1 caller, p50", "µs", from("python-djinn", "p50"), from("python-grpcio", "p50"), "grpcio", 1),
	smaller("Python to Python call, 1 caller, p50", "µs", from("python-djinn", "p50"), from("python-zenoh", "p50"), "Zenoh", 0),
	smaller("Python import to first result", "ms", from("python-discovery", "djinn"), from("python-discovery", "browse"), "zeroconf, by type", 0.5),
	smaller("Python import to first result", "ms", from("python-discovery", "djinn"), from("python-discovery", "resolve"), "zeroconf, by name", 0.5),
	under("5,000 nodes back after an empty restart", "s", from("herd", "back"), 10),
	smaller("5,000 nodes: the registrar's busiest second afterwards", "% CPU", from("herd", "peak"), from("herd", "mean"), "its mean", 1.5),
	under("100 idle hosts: multicast per host and minute", "packets", from("idle", "packets"), 1),
	under("Size of a stripped example device", "MB", from("size", "device"), 9),
	under("Size of that device in memory", "MiB", from("size", "resident"), 15),
	under("Size of the djinn binary", "MB", from("size", "djinn"), 25),
}
