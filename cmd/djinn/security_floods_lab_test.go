//go:build lab

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

// floodTime only turns a hang into a failure. Nothing that a flood holds expires sooner.
const floodTime = 3 * time.Minute

// floods are the ways in which one host overloads a server. What each opens stays open until ctx ends.
type floods struct {
	ctx     context.Context
	addr    string
	node    *djinn.Node
	running sync.WaitGroup
}

func (f *floods) keep(c io.Closer) { context.AfterFunc(f.ctx, func() { _ = c.Close() }) }

// untilRefused starts up to n attempts that block, and returns the first failure.
func (f *floods) untilRefused(n int, attempt func() error) error {
	failures := make(chan error, n)
	for range n {
		f.running.Go(func() { failures <- attempt() })
	}
	return <-failures
}

func (f *floods) registrations() error {
	registrars, err := f.node.Finder().Await(f.ctx)
	if err != nil {
		return err
	}
	proxy := lookup.NewProxy(registrars[0])
	item := lookup.Item{Types: []string{"junk"}, Attributes: []tuple.Tuple{tuple.Must("Pad", tuple.Fields{"text": strings.Repeat("x", 2000)})}}
	for i := 0; err == nil && i < 10_000; i++ {
		_, _, err = proxy.Register(f.ctx, item, floodTime)
	}
	return err
}

func (f *floods) watches() error {
	conn, err := remote.Dial(f.ctx, f.addr)
	if err != nil {
		return err
	}
	f.keep(conn)
	request := catalog.WatchRequest{Query: catalog.Query{Types: []string{"absent"}}}
	return f.untilRefused(3000, func() error {
		for _, err := range remote.Stream[struct{}](f.ctx, conn.Service(catalog.Service), catalog.MethodWatch, request) {
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *floods) waiters() error {
	return f.untilRefused(3000, func() error {
		_, err := f.node.Space("empty").Take(f.ctx, tuple.Template{})
		return err
	})
}

func (f *floods) idleConnections() error {
	for range 1000 {
		conn, err := remote.Dial(f.ctx, f.addr)
		if err != nil {
			return err
		}
		f.keep(conn)
	}
	return nil
}

func (f *floods) halfOpenConnections() error {
	for range 2200 {
		socket, err := network.From(f.ctx).Dial(f.ctx, f.addr)
		if err != nil {
			return err
		}
		f.keep(socket)
	}
	return nil
}

// neverReading asks for every item 4,000 times over, which would be 40 GB, and reads none of it.
func (f *floods) neverReading() error {
	frames := [][]any{{0, 0, map[string]any{"protocol": "djinn", "min": 1, "max": 1}}}
	for id := range 4000 {
		frames = append(frames, []any{1, id + 1, catalog.Service, catalog.MethodList, 0, 1 << 28, 0, catalog.Search{Max: 1 << 20}})
	}
	var sent []byte
	for _, frame := range frames {
		encoded, err := codec.Marshal(frame)
		if err != nil {
			return err
		}
		sent = append(binary.BigEndian.AppendUint32(sent, uint32(len(encoded))), encoded...)
	}
	socket, err := network.From(f.ctx).Dial(f.ctx, f.addr)
	if err != nil {
		return err
	}
	f.keep(socket)
	_, err = socket.Write(sent)
	return err
}

// mdnsNames announces 20,000 registrars that do not exist.
func (f *floods) mdnsNames() error {
	stack, group := network.From(f.ctx), netip.MustParseAddrPort("224.0.0.251:5353")
	ifaces, err := stack.Interfaces()
	if err != nil {
		return err
	}
	iface := network.Select(ifaces, []string{"lan0"})[0]
	socket, err := stack.ListenGroup(f.ctx, iface, group)
	if err != nil {
		return err
	}
	defer socket.Close()
	header := func(name string, kind uint16) dns.RR_Header {
		return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: 4500}
	}
	for packet := range 4000 {
		message := dns.Msg{MsgHdr: dns.MsgHdr{Response: true, Authoritative: true}, Compress: true}
		for i := packet * 5; i < packet*5+5; i++ {
			name, host := fmt.Sprintf("forged%d._djinn._tcp.local.", i), fmt.Sprintf("forged%d.local.", i)
			text := []string{"v=1", "id=11111111-2222-3333-4444-555555555555", fmt.Sprintf("run=%08x", i), "g1=public"}
			message.Answer = append(message.Answer,
				&dns.PTR{Hdr: header("_djinn._tcp.local.", dns.TypePTR), Ptr: name},
				&dns.SRV{Hdr: header(name, dns.TypeSRV), Target: host, Port: 1},
				&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: text},
				&dns.A{Hdr: header(host, dns.TypeA), A: iface.Addrs[0].Addr().AsSlice()})
		}
		packed, err := message.Pack()
		if err = errors.Join(err, socket.WriteTo(packed, group)); err != nil {
			return err
		}
		if packet%10 == 0 {
			time.Sleep(time.Millisecond) // so that they are heard, not dropped
		}
	}
	return nil
}

func TestLabFloodsLeaveAGoodClientItsLeases(t *testing.T) {
	const lease = 10 * time.Second
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, desk, flooder := l.Host("hub"), l.Host("desk"), l.Host("flooder")
	// Past the data limit, which counts all that it has ever mapped, the server would die.
	server := hub.Start("prlimit", fmt.Sprint("--data=", 512<<20), binary, "serve", "--max-connections", "300",
		"--max-items", "5000", "--max-watches", "1000", "--max-store-waiters", "1000")
	watch := desk.Start(binary, "watch", "lamp")
	lamp := desk.Start(binary, "register", "lamp", "--lease", lease.String())
	lock := desk.Start(binary, "lock", "door", "--lease", lease.String(), "--", "sh", "-c", "echo held; exec sleep 600")
	watch.Stdout.Await("added")
	lock.Stdout.Await("held")
	allRunning := func(after string) {
		for _, p := range []*proc.Process{server, watch, lamp, lock} {
			select {
			case <-p.Done():
				t.Fatalf("after %s, %s has ended", after, p)
			default:
			}
		}
	}

	ctx, stop := context.WithTimeout(flooder.Context(t.Context()), floodTime)
	defer stop()
	f := &floods{ctx: ctx, addr: netip.AddrPortFrom(hub.Addr(), 7160).String()}
	var err error
	if f.node, err = djinn.Join(ctx, djinn.IgnoreEnvironment(), djinn.Locator(f.addr), djinn.Timeout(proc.Patience)); err != nil {
		t.Fatal(err)
	}
	defer f.node.Close()
	for _, flood := range []struct {
		name, refusal string
		run           func() error
	}{
		{"registrations", "items limit", f.registrations},
		{"waiters", "waiters limit", f.waiters},
		{"watches", "watches limit", f.watches},
		{"never reading", "", f.neverReading},
		{"mDNS names", "", f.mdnsNames},
		{"half-open connections", "", f.halfOpenConnections},
		{"idle connections", "connections limit", f.idleConnections},
	} {
		began, err := time.Now(), flood.run()
		if errors.Is(err, remote.ErrLimit) != (flood.refusal != "") || err != nil && (flood.refusal == "" || !strings.Contains(err.Error(), flood.refusal)) {
			t.Fatalf("the flood of %s gave %v, want %q", flood.name, err, flood.refusal)
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
		t.Logf("%s: %v, %s", flood.name, time.Since(began).Round(time.Millisecond), regexp.MustCompile(`VmHWM:.*`).Find(status))
		allRunning(flood.name)
	}
	time.Sleep(lease + lease/2)
	allRunning("all the floods")
	stop()
	f.running.Wait()
	desk.Run(binary, "find", "lamp", "--timeout", "20s") // A newcomer gets in again.
	// Once the watch shows this, it has missed nothing earlier.
	lamp.Stop()
	watch.Stdout.Await("cancelled")
	if seen := watch.Stdout.String(); strings.Count(seen, "removed") != 1 {
		t.Errorf("the lamp lost its lease:\n%s", seen)
	}
}
