//go:build lab

package lab_test

import (
	"context"
	"net"
	"net/netip"
	"regexp"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabFaultsCutAndRestoreThePath(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, b := l.Host("a"), l.Host("b")
	var listener net.Listener
	if err := b.Do(func() (err error) { listener, err = net.Listen("tcp", ":80"); return err }); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	reachable := func() bool {
		ctx, cancel := context.WithTimeout(a.Context(t.Context()), 200*time.Millisecond)
		defer cancel()
		conn, err := network.From(ctx).Dial(ctx, netip.AddrPortFrom(b.Addr(), 80).String())
		return err == nil && conn.Close() == nil
	}
	cable := b.Interface("lan0")
	for _, fault := range []struct {
		name       string
		begin, end func()
	}{
		{"partition", func() { l.Partition(a) }, l.Heal},
		{"drop", func() { b.Drop("tcp dport 80") }, func() { l.Heal(); b.DropMulticast(); b.Drop("meta l4proto udp") }},
		{"unplug", b.Unplug, b.Plug},
		{"move", func() { cable.MoveTo(l.LAN("other")) }, func() { cable.MoveTo(l.LAN("lan")) }},
	} {
		fault.begin()
		if reachable() {
			t.Errorf("%s let a dial through", fault.name)
		}
		fault.end()
		proc.Eventually(t, "the end of "+fault.name, reachable)
	}
}

func TestLabHostsRunAvahi(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	printer, laptop := l.Host("printer"), l.Host("laptop")
	printer.Avahi()
	laptop.Avahi()
	printer.Start("avahi-publish", "-s", "Office", "_ipp._tcp", "631")
	laptop.Start("avahi-browse", "-rp", "_ipp._tcp").Stdout.Await(`^=.*Office.*;printer\.local;` + regexp.QuoteMeta(printer.Addr().String()))
}
