//go:build lab

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// A lockedLab is two servers and two clients that have one key file, or none.
type lockedLab struct {
	*lab.Lab
	t               *testing.T
	binary, keyFile string
}

func (l *lockedLab) start(host string, args ...string) *proc.Process {
	cmd := l.Host(host).Command(l.binary, args...)
	cmd.Env = append(cmd.Env, "DJINN_KEY_FILE="+l.keyFile, "DJINN_TIMEOUT=20s", "DJINN_HTTP=off")
	return proc.Start(l.t, cmd)
}

func (l *lockedLab) run(host string, args ...string) string {
	l.t.Helper()
	p := l.start(host, args...)
	if status := p.Wait(); status != statusDone {
		l.t.Fatalf("%s: status %d", p, status)
	}
	return p.Stdout.String()
}

func (l *lockedLab) node(host string) *djinn.Node {
	node, err := djinn.Join(l.Host(host).Context(l.t.Context()), djinn.IgnoreEnvironment(), djinn.KeyFile(l.keyFile),
		djinn.State(l.Host(host).Dir()), djinn.Timeout(proc.Patience))
	l.ok(err)
	l.t.Cleanup(func() { _ = node.Close() })
	return node
}

func (l *lockedLab) ok(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lockedLab) shows(output, secret string) {
	l.t.Helper()
	if !strings.Contains(output, secret) {
		l.t.Fatalf("%q lacks %q", output, secret)
	}
}

// capture records a host's LAN interface, and returns a way to read what it has so far.
func (l *lockedLab) capture(host string) func() []byte {
	path := filepath.Join(l.Host(host).Dir(), "lan.pcap")
	l.Host(host).Start("tcpdump", "-i", "lan0", "-Z", "root", "--immediate-mode", "-s", "16384", "-B", "16384", "-U", "-w", path).Stderr.Await("listening on")
	return func() []byte {
		packets, err := os.ReadFile(path)
		l.ok(err)
		return packets
	}
}

// useEverything sends a secret by each path, and checks that it arrives.
func (l *lockedLab) useEverything() {
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*proc.Patience)
	defer cancel()
	hub, twin := l.Host("hub").Addr().String(), l.Host("twin").Addr().String()
	l.start("hub", "serve")
	// This goes to the hub by loopback, so only Raft can put it on the LAN.
	l.run("hub", "space", "write", "local", "Job", `{"text":"secret-raft"}`, "--locator", "127.0.0.1")
	l.start("twin", "serve", "--join")
	proc.Eventually(l.t, "the twin to join the store", func() bool {
		return strings.Contains(l.run("desk", "cluster", "status"), "follower")
	})

	l.start("device", "register", "printer", "note=secret-item")
	l.shows(l.run("desk", "find", "printer", "--wait", "20s", "--json"), "secret-item")
	l.run("device", "space", "write", "jobs", "Job", `{"text":"secret-tuple"}`)
	l.shows(l.run("desk", "space", "take", "jobs"), "secret-tuple")

	// Each program uses the daemon of its own host, so only the daemons put this on the LAN.
	sub := l.start("twin", "sub", "news", "--count", "1", "--locator", twin)
	proc.Eventually(l.t, "a message to cross between daemons", func() bool {
		l.run("hub", "pub", "news", `{"text":"secret-message"}`, "--locator", hub)
		return strings.Contains(sub.Stdout.String(), "secret-message")
	})

	device, desk := l.node("device"), l.node("desk")
	_, err := device.Register(ctx, lookup.Item{Types: []string{"safe"}}, djinn.Handler(remote.Methods{
		"Open": remote.Func(func(context.Context, struct{}) (string, error) { return "secret-call", nil }),
	}))
	l.ok(err)
	l.shows(l.run("desk", "call", "safe", "Open"), "secret-call")
	for _, kind := range []channel.Kind{channel.Reliable, channel.Datagram} {
		receiver, err := channel.Listen(ctx, device.Client, string(kind), kind)
		l.ok(err)
		sender, err := channel.Dial(ctx, desk.Client, string(kind))
		l.ok(err)
		l.ok(sender.Send(ctx, fmt.Append(nil, "secret-", kind)))
		got, err := receiver.Receive(ctx)
		l.ok(err)
		l.shows(string(got), "secret-"+string(kind))
		_, _ = sender.Close(), receiver.Close()
	}
}

// The open run shows that the capture would find each secret.
func TestLabCaptureShowsNothingOfAKeyedGroup(t *testing.T) {
	t.Parallel()
	for _, keyed := range []bool{false, true} {
		t.Run(fmt.Sprint("keyed=", keyed), func(t *testing.T) {
			t.Parallel()
			l := &lockedLab{Lab: lab.New(t), t: t, binary: proc.Build(t, "cmd/djinn")}
			if keyed {
				path := filepath.Join(t.TempDir(), "site.key")
				l.run("hub", "key", "new", "-o", path)
				l.keyFile = path
			}
			hub, desk := l.capture("hub"), l.capture("desk")
			l.useEverything()

			// A last, plain marker on each link shows that the captures have caught up.
			for _, host := range []string{"hub", "desk"} {
				l.Host("stranger").Run("bash", "-c", `echo the-end >/dev/udp/$0/9`, l.Host(host).Addr().String())
			}
			end := []byte("the-end")
			proc.Eventually(t, "the end of the captures", func() bool { return bytes.Contains(hub(), end) && bytes.Contains(desk(), end) })
			packets := append(hub(), desk()...)
			for _, secret := range []string{"item", "tuple", "raft", "message", "call", "reliable", "datagram"} {
				if visible := bytes.Contains(packets, []byte("secret-"+secret)); visible == keyed {
					t.Errorf("secret-%s is in the capture: %v", secret, visible)
				}
			}
			if keyed {
				stranger := l.Host("stranger").Start(l.binary, "find", "printer")
				if status := stranger.Wait(); status != statusDenied {
					t.Errorf("a stranger got status %d", status)
				}
				l.shows(stranger.Stderr.String(), "needs a key")
			}
		})
	}
}
