//go:build unix

package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

func TestCall(t *testing.T) {
	sh := newShell(t)
	sh.serve("--memory")
	type level struct{ Level int }
	node := sh.node()
	for _, name := range []string{"desk", "floor"} {
		registration, err := node.Register(t.Context(), lookup.Item{Types: []string{"lamp"}, Name: name}, lookup.Handler(remote.Methods{
			"On":   remote.Func(func(_ context.Context, l level) (level, error) { return l, nil }).Doc("Switch on"),
			"Name": remote.Func(func(context.Context, struct{}) (string, error) { return name, nil }),
			"Blow": remote.Func(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, errors.New("fuse\x1b[2J") }),
			"Count": remote.StreamFunc(func(ctx context.Context, _ struct{}, send func(int) error) error {
				err := errors.Join(send(1), send(2), send(3))
				<-ctx.Done()
				return err
			}),
		}))
		if err != nil || registration.Wait(t.Context()) != nil {
			t.Fatal(err, registration.Err())
		}
	}

	sh.prints(`(?s)METHOD.*Count +- +stream of int.*On +\{level: int\} +\{level: int\} +Switch on`, "call", "lamp")
	sh.prints(`\{"level":80\}`, "call", "lamp", "On", `{"level":80}`, "--where", "name=desk")
	sh.prints(`"(desk|floor)"`, "call", "lamp", "Name", "--any")
	sh.prints("1\n2", "call", "lamp", "Count", "--any", "--count", "2")
	all := sh.run("call", "lamp", "Name", "--all")
	if !strings.Contains(all, `"name":"desk","result":"desk"}`) || !strings.Contains(all, `"name":"floor","result":"floor"}`) {
		t.Errorf("--all printed\n%s", all)
	}

	stream := sh.start("call", "lamp", "Count", "--any")
	stream.Stdout.Await("^3$")
	if status := stream.Stop(); status != statusDone {
		t.Errorf("an interrupted stream has status %d", status)
	}

	sh.fails(statusUsage, "2 services match.*desk.*floor", "call", "lamp", "On")
	sh.fails(statusUsage, "levl", "call", "lamp", "On", `{"levl":80}`, "--any")
	sh.fails(statusUsage, `no method "on".*On`, "call", "lamp", "on", "--any")
	sh.fails(statusFailed, `fuse\\x1b`, "call", "lamp", "Blow", "--any")
	sh.fails(statusNoMatch, "nothing matches", "call", "fan", "On")
	sh.run("register", "printer", "--port", "631", "--detach")
	sh.fails(statusUsage, "offers no methods", "call", "printer", "Print")
}
