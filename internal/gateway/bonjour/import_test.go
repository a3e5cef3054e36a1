package bonjour_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/gateway/bonjour"
	"github.com/djinn/djinn/lookup"
)

func TestAnInstanceBecomesAnItem(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", awkwardName, "rp=print", "RP=second", "bin=\x00\xff", "empty=", "bare", "=no key", "\xff=odd key")
		hub := r.Server("hub", imports(ipp))
		pass(3 * time.Second)
		items := must(r.Node("desk").Lookup(t.Context(), printers.Where("rp=print", "bare?")))
		equal(t, "names", itemNames(items), awkwardName)
		equal(t, "endpoints", items[0].Endpoints, lookup.Endpoint{Protocol: "tcp", Addr: r.Host("hp").Addr().String() + ":631"})
		equal(t, "fields", []string{string(items[0].Attributes[0].FieldsJSON())},
			`{"\\xff":"odd key","bare":true,"bin":{"$bytes":"AP8="},"empty":"","rp":"print"}`)
		if origin := lookup.Where("Origin.source=dns-sd", `Origin.host~^hp-.*\.local$`, "Origin.bridge="+hub.ID().String()); !origin.Matches(items[0]) {
			t.Errorf("wrong origin in %s", must(json.Marshal(items[0])))
		}
	})
}

func TestTheIDFollowsFromNameAndTypeAlone(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "Desk")
		node := r.Server("hub", imports(ipp)).Node()
		items := must(node.Await(t.Context(), printers, 1))
		// Users store these IDs. This is SHA-256 of "dns-sd\0_ipp._tcp\0desk", as a UUID of version 8.
		equal(t, "ID", []string{items[0].ID.String()}, "8a9fd9a0-3832-8351-9e1f-2bec4203b382")
	})
}

func TestAnItemFollowsItsDevice(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		hub := r.Server("hub", imports(ipp)).Node()
		events := r.record(hub.Watch(t.Context(), printers))
		equal(t, "at first", events.after(time.Second), "synced")
		desk := r.printer("hp", "desk", "v=1")
		r.printer("canon", "hall")
		equal(t, "published", slices.Sorted(slices.Values(events.after(5*time.Second))), "added desk", "added hall")
		equal(t, "past the TTL of SRV", events.after(5*time.Minute))

		if err := desk.Update(dnssd.Instance{Name: "desk", Type: ipp, Port: 631, Text: []string{"v=2"}}); err != nil {
			t.Fatal(err)
		}
		equal(t, "updated", events.after(5*time.Second), "changed desk")
		desk.Close()
		equal(t, "after a goodbye", events.after(2*time.Second), "removed desk cancelled")
		r.Host("canon").Unplug()
		equal(t, "unplugged", events.after(120*time.Second), "removed hall expired")
		gone, err := lookup.FindGone(t.Context(), hub.Client, printers.Where("name=hall"), lookup.HistoryOptions{})
		if err != nil || len(gone.Events) != 1 || !strings.HasPrefix(gone.Events[0].Detail, "it stopped answering") {
			t.Errorf("the history has %+v, %v", gone, err)
		}
		r.Host("canon").Plug()
		equal(t, "plugged in", events.after(5*time.Second), "added hall")
	})
}

func TestOddPacketsDoNotEndTheImport(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		node, conn := r.Server("hub", imports(ipp)).Node(), r.socket("box", "eth0")
		pass(time.Second)
		r.send(conn, advert(`line\013\010`, ipp))
		r.send(conn, advert(`latin\252`, ipp))
		r.send(conn, advert("web", "_http._tcp"))
		camera := advert("camera", ipp)
		badNSEC := &dns.RFC3597{Hdr: dns.RR_Header{Name: "box.local.", Rrtype: dns.TypeNSEC, Class: dns.ClassINET, Ttl: 120}, Rdata: "c0ff0040"}
		camera.Answer = slices.Insert(camera.Answer, 1, dns.RR(badNSEC))
		r.send(conn, camera)
		pass(time.Second)
		equal(t, "imported", itemNames(must(node.Lookup(t.Context(), lookup.Where("Origin.source=dns-sd")))), "camera", `latin\xfc`, "line\r\n")
	})
}

func TestManyInstancesOfOneHostAreFoundWhole(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		var text []string
		for i := range 25 {
			text = append(text, fmt.Sprintf("key%02d=%s", i, strings.Repeat("x", 26)))
		}
		host := r.responder("cups")
		for i := range 5 {
			must(host.Publish(dnssd.Instance{Name: fmt.Sprint(i), Type: ipp, Port: 631, Text: text}))
		}
		pass(time.Minute)
		whole := printers.Where("key00?", "key24?")
		// The second asks while the responder may not yet repeat what it told the first.
		for _, name := range []string{"first", "second"} {
			found := must(bonjour.Direct{Client: r.Node(name).Client}.Lookup(t.Context(), whole))
			equal(t, "browsed "+name, itemNames(found), "0", "1", "2", "3", "4")
		}
		node := r.Server("hub", imports(ipp)).Node()
		pass(2 * time.Second)
		equal(t, "imported", itemNames(must(node.Lookup(t.Context(), whole))), "0", "1", "2", "3", "4")
	})
}

func TestImportOfAllAndOfSubtypes(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		host := r.responder("box")
		must(host.Publish(dnssd.Instance{Name: "color", Type: ipp, Subtypes: []string{"_color"}, Port: 631}))
		must(host.Publish(dnssd.Instance{Name: "mono", Type: ipp, Port: 631}))
		must(host.Publish(dnssd.Instance{Name: "phone", Type: "_sip._udp", Port: 5060}))
		must(host.Publish(dnssd.Instance{Name: "info", Type: "_device-info._tcp"}))
		node := r.Server("hub", imports("all", "_color._sub._ipp._tcp")).Node()
		pass(time.Minute)
		for range 2 { // It announces twice, and never lists its type.
			r.send(r.socket("quiet", "eth0"), advert("unlisted", "_http._tcp"))
			pass(time.Second)
		}
		var got []string
		for _, item := range must(node.Lookup(t.Context(), lookup.Where("Origin.source=dns-sd"))) {
			got = append(got, fmt.Sprint(item.Name, item.Types, len(item.Addrs("tcp")), len(item.Addrs("udp"))))
		}
		equal(t, "imported", got, "color[_ipp._tcp/_color] 1 0", "info[_device-info._tcp] 0 0", "mono[_ipp._tcp] 1 0",
			"phone[_sip._udp] 0 1", "unlisted[_http._tcp] 1 0")
	})
}

func TestAFloodOfNamesStaysWithinTheLimits(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.printer("hp", "real")
		node, conn := r.Server("hub", imports("all")).Node(), r.socket("box", "eth0")
		pass(10 * time.Second)
		// Each instance is said twice, as real ones are, and there are more than the cache holds.
		for i := range 500 {
			m := advert("fake", fmt.Sprintf("_t%d._tcp", i))
			for j := range 8 {
				m.Answer = append(m.Answer, advert(fmt.Sprint("fake-", i, "-", j), ipp).Answer[:3]...)
			}
			r.send(conn, m)
			r.send(conn, m)
			pass(time.Millisecond)
		}
		pass(time.Second)
		if _, n, err := node.LookupN(t.Context(), printers, 0); err != nil || n < 1000 || n >= 4000 {
			t.Errorf("%d items, %v", n, err)
		}
		equal(t, "in the flood", itemNames(must(node.Lookup(t.Context(), printers.Where("name=real")))), "real")
	})
}
