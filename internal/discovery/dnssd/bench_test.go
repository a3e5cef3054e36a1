package dnssd

import (
	"testing"
	"time"
)

// BenchmarkBystander is what a host that browses and publishes pays for another host's announcement.
func BenchmarkBystander(b *testing.B) {
	start := func(name string) (*responder, time.Time) {
		now, r := time.Unix(1e9, 0), newResponder(name, "tag", func(_, _ string) {})
		r.setLink(now, lan)
		r.add(Instance{Name: name + " abcdefghijklmnop-0", Type: "_djinn-peer._tcp", Subtypes: []string{"_t123456"}, Port: 631, Text: []string{"v=1"}, Unique: true})
		return r, now
	}
	other, now := start("other")
	announced, _ := other.tick(now)
	packet, err := announced[0].pack()
	if err != nil {
		b.Fatal(err)
	}
	r, _ := start("self")
	q := newQuerier()
	q.setLink(now, lan)
	q.add(now, &browse{name: "_djinn._tcp.local.", serviceType: "_djinn._tcp", maxInterval: lastInterval})
	b.ReportAllocs()
	for b.Loop() {
		m, _ := readMessage(packet)
		r.receive(now, lan.id(), peer, m)
		q.receive(now, lan.id(), peer, m, false)
		r.tick(now)
		q.tick(now)
	}
}
