//go:build lab

package packaging

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

var errFanSpeed = remote.NewError("fan.speed", "no such speed")

// TestLabTheNodeDevice proves the agent's page, which is all that the example was written from.
func TestLabTheNodeDevice(t *testing.T) {
	t.Parallel()
	binary, l := proc.Build(t, "cmd/djinn"), lab.New(t)
	hub, attic := l.Host("hub"), l.Host("attic")
	hub.Start(binary, "serve", "--memory", "--group", "home")
	startFan := func(keyFile string) *proc.Process {
		cmd := attic.Command("node", "../examples/node/fan.mjs", "--name", "loft", "--group", "home", "--iface", "lan0")
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "DJINN_KEY_FILE="+keyFile)
		return proc.Start(t, cmd)
	}
	if refused := startFan("missing.key"); refused.Wait() == 0 || !strings.Contains(refused.Stderr.String(), "missing.key") {
		t.Errorf("with an agent that cannot start: %s", refused.Stderr)
	}
	device := startFan("")
	device.Stdout.Await("registered as")

	type Speed struct{ Speed int }
	ctx, node := patient(t), joinOn(t, hub, djinn.Group("home"))
	template := lookup.Type("fan").Where("name=loft", "Location.room=201")
	fan := node.Service(template)
	changes, err := events.Subscribe[Speed](ctx, fan, "changes")
	check(t, err)
	defer changes.Close()
	if _, err := remote.Call[Speed](ctx, fan, "spin", Speed{9}); !errors.Is(err, errFanSpeed) {
		t.Errorf("too fast: %v", err)
	}
	if got, err := remote.Call[Speed](ctx, fan, "spin", Speed{2}); err != nil || got.Speed != 2 {
		t.Errorf("spin returned %v, %v", got, err)
	}
	for change, err := range changes.Events(ctx) {
		if err != nil || change.Value.Speed != 2 {
			t.Errorf("heard %v, %v", change, err)
		}
		break
	}
	if listing := hub.Run(binary, "call", "fan", "--group", "home", "--timeout", "20s"); !strings.Contains(listing, "Sets the speed") {
		t.Errorf("the methods are\n%s", listing)
	}

	for event, err := range node.Watch(ctx, template) {
		check(t, err)
		switch event.Kind {
		case lookup.Synced:
			device.Signal(os.Kill)
		case lookup.Removed:
			if event.Reason != lookup.Cancelled {
				t.Errorf("the killed device's item was %v, and not given back", event.Reason)
			}
			return
		}
	}
	t.Error("the killed device stayed listed")
}
