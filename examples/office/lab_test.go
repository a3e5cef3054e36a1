//go:build lab

package main

import (
	"strings"
	"testing"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

func TestLabTheLampObeysItsFlagsAndReportsItsChanges(t *testing.T) {
	l := lab.New(t)
	hub, desk := l.Host("hub"), l.Host("desk")
	djinn, lamp := proc.Build(t, "cmd/djinn"), proc.Build(t, "examples/office/lamp")
	hub.Start(djinn, "serve", "--memory", "--group", "home")
	desk.Start(djinn, "serve", "--memory", "--group", "home", "--iface", "lo")
	desk.Start(lamp, "--group", "home", "--iface", "lo", "--name", "private")
	desk.Run(djinn, "find", "lamp", "name=private", "--group", "home", "--iface", "lo", "--wait", "20s")
	desk.Start(lamp, "--group", "home", "--name", "floor")
	if got := hub.Run(djinn, "find", "lamp", "--group", "home", "--wait", "20s"); !strings.Contains(got, "floor") || strings.Contains(got, "private") {
		t.Fatalf("the LAN sees\n%s", got)
	}

	call := func(args ...string) []string { return append([]string{"call", "--group", "home", "lamp"}, args...) }
	changes := hub.Start(djinn, call("Changes")...)
	proc.Eventually(t, "the subscription", func() bool {
		hub.Run(djinn, call("On", `{"level":1}`)...)
		hub.Run(djinn, call("On", `{"level":2}`)...)
		return changes.Stdout.String() != ""
	})
	hub.Run(djinn, call("On", `{"level":80}`)...)
	hub.Run(djinn, call("On", `{"level":80}`)...)
	hub.Run(djinn, call("Off")...)
	changes.Stdout.Await(`"level":80`)
	if next := changes.Stdout.Await("")[0]; !strings.Contains(next, `"level":0`) {
		t.Errorf("after 80 came %s", next)
	}
}

func TestLabADemonstrationRunsWhereItIsTold(t *testing.T) {
	l := lab.New(t)
	a, b := l.Host("a"), l.Host("b")
	djinn := proc.Build(t, "cmd/djinn")
	b.Start(djinn, "serve", "--memory", "--group", "home")
	watch := b.Start(djinn, "watch", "--group", "home")
	watch.Stdout.Await("")
	for _, c := range []struct{ example, iface string }{{"office", "lo"}, {"office", "lan0"}, {"bank", "lan0"}, {"sensors", "lan0"}, {"farm", "lan0"}} {
		cmd := a.Command(proc.Build(t, "examples/"+c.example), "--group", "home", "--iface", c.iface, "--name", "on-"+c.iface)
		cmd.Dir = a.Dir()
		if got := proc.Run(t, cmd); !strings.Contains(got, "on-"+c.iface) {
			t.Errorf("%s ignores its name:\n%s", c.example, got)
		}
	}
	watch.Stdout.Await("lamp +on-lan0")
	if strings.Contains(watch.Stdout.String(), "on-lo") {
		t.Errorf("the LAN saw\n%s", watch.Stdout)
	}
}
