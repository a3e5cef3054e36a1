//go:build lab

package discovery_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabStockQuerySeesTheRegistrar(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas := l.Host("nas")
	r := serve(t, nas, inGroups("lab"))
	query := proc.Build(t, "internal/testkit/stockquery")
	for _, host := range []*lab.Host{l.Host("laptop"), nas} {
		host.Start(query).Stdout.Await(regexp.QuoteMeta(fmt.Sprintf("%s 7160 v=1|id=%s|", nas.Addr(), r.id)) + `.*\|g1=lab$`)
	}
}

func TestLabAvahiSeesTheRegistrarComeAndGo(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, laptop := l.Host("nas"), l.Host("laptop")
	before := serve(t, nas, plain{Port: 7200}) // It has the mDNS port before Avahi does.
	local := nas.Avahi()
	laptop.Avahi()
	after := serve(t, nas, plain{})
	for port, r := range map[int]registrar{7200: before, 7160: after} {
		var browsers []*proc.Process
		for _, host := range []*lab.Host{nas, laptop} {
			browser := host.Start("avahi-browse", "-rp", "_djinn._tcp")
			// Avahi shows whichever address it hears first.
			browser.Stdout.Await(fmt.Sprintf(`^=;lan0;IPv4;.*;(%s|fe80::[^;]+);%d;.*"id=%s"`, regexp.QuoteMeta(nas.Addr().String()), port, r.id))
			browsers = append(browsers, browser)
		}
		r.stop()
		for _, browser := range browsers {
			browser.Stdout.Await("^-;lan0;IPv4;.*" + r.id.String())
		}
	}
	if got := laptop.Run("avahi-resolve", "-4", "-n", "nas.local"); !strings.Contains(got, nas.Addr().String()) {
		t.Errorf("nas.local is %q", got)
	}
	if log := local.Stderr.String(); strings.Contains(log, "conflict") {
		t.Errorf("Avahi was disturbed:\n%s", log)
	}
}

func TestLabAVPNOwnsTheRoutes(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, laptop := l.Host("nas"), l.Host("laptop")
	for _, host := range []*lab.Host{nas, laptop} {
		host.Sysctl("net/ipv6/conf/all/disable_ipv6", "1")
		host.Attach("tun0", l.LAN("vpn-"+host.Name()))
		host.Attach("docker0", l.LAN("docker-"+host.Name())).SetAddr("172.17.0.1/16")
		host.IP("route add default dev tun0")
		host.IP("route replace 224.0.0.0/4 dev tun0")
	}
	early := find(t, laptop, discovery.Config{})
	serve(t, nas, plain{})
	early.reaches(proc.Patience, at(nas.Addr()))
	find(t, laptop, discovery.Config{}).reaches(proc.Patience, at(nas.Addr()))
}

// Linux lets one socket join only 20 groups.
func TestLabThirtyInterfaces(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas := l.Host("nas")
	var last *lab.Interface
	for i := range 29 {
		last = nas.Attach(fmt.Sprint("vlan", i), l.LAN(fmt.Sprint("vlan", i)))
	}
	serve(t, nas, plain{})
	find(t, l.Host("first"), discovery.Config{}).reaches(proc.Patience, at(nas.Addr()))
	find(t, l.Host("last", l.LAN("vlan28")), discovery.Config{}).reaches(proc.Patience, at(last.Addr()))
}

func TestLabIPv6Alone(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, laptop := l.Host("nas"), l.Host("laptop")
	nas.Interface("lan0").SetAddr("fd77::1/64")
	laptop.Interface("lan0").SetAddr("fd77::2/64")
	r := serve(t, nas, plain{})
	find(t, laptop, discovery.Config{}).sees(proc.Patience, r)
}

func TestLabLinksComeAndChange(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, laptop := l.Host("nas"), l.Host("laptop")
	nas.Sysctl("net/ipv6/conf/all/disable_ipv6", "1")
	nas.Unplug()
	serve(t, nas, plain{})
	f := find(t, laptop, discovery.Config{})
	find(t, nas, discovery.Config{}).reaches(proc.Patience, "127.0.0.1:7160")
	nas.Plug()
	f.reaches(proc.Patience, at(nas.Addr()))
	nas.Interface("lan0").SetAddr("10.77.1.200/24")
	f.reaches(proc.Patience, "10.77.1.200:7160")
}

func TestLabDroppedMulticast(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, laptop := l.Host("nas"), l.Host("laptop")
	nas.DropMulticast()
	laptop.DropMulticast()
	r := serve(t, nas, plain{})
	find(t, laptop, discovery.Config{}).fails("lan0 (IPv4)", "--locator")
	find(t, laptop, discovery.Config{Locators: []string{nas.Addr().String()}}).sees(proc.Patience, r)
}

func TestLabLoopbackStaysOnItsHost(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nas, lo := l.Host("nas"), []string{"lo"}
	nas.Sysctl("net/ipv6/conf/all/disable_ipv6", "1") // The kernel then sends nothing by itself.
	sent := func() string {
		return regexp.MustCompile(`lan0:(\s+\d+){10}`).FindStringSubmatch(nas.Run("cat", "/proc/net/dev"))[1]
	}
	before := sent()
	r := serve(t, nas, plain{Interfaces: lo})
	f := find(t, nas, discovery.Config{Interfaces: lo})
	f.sees(proc.Patience, r)
	f.Close()
	r.stop()
	if after := sent(); after != before {
		t.Errorf("lan0 had sent %s packets, and now%s", before, after)
	}
}
