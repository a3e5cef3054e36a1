//go:build lab

package dashboard_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

const home = "http://127.0.0.1:7161/"

// A group is a server on the browser's host, and a node for devices on another.
type group struct {
	t      *testing.T
	lab    *lab.Lab
	server *server.Server
	node   *djinn.Node
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGroup(t *testing.T, l *lab.Lab, options ...func(*server.Config)) *group {
	g := &group{t: t, lab: l}
	g.server = g.serve("hub", options...)
	g.node = must(djinn.Join(l.Host("bench").Context(context.Background()), djinn.IgnoreEnvironment(), djinn.Group("lab"),
		djinn.Locator(l.Host("hub").Addr().String()), djinn.State(t.TempDir()), djinn.Logger(slog.New(slog.DiscardHandler))))
	t.Cleanup(func() { g.node.Close() })
	return g
}

func (g *group) serve(host string, options ...func(*server.Config)) *server.Server {
	config := server.Config{Groups: []string{"lab"}, State: g.t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	config.HTTP.Enabled = true
	for _, option := range options {
		option(&config)
	}
	s := must(server.Start(g.lab.Host(host).Context(context.Background()), config))
	g.t.Cleanup(func() { s.Close() })
	return s
}

func item(serviceType, name, addr string, attributes ...string) lookup.Item {
	it := lookup.Item{Types: []string{serviceType}, Name: name, Attributes: must(tuple.ParseAttributes(attributes...))}
	if addr != "" {
		it.Endpoints = []lookup.Endpoint{{Protocol: "tcp", Addr: addr}}
	}
	return it
}

func (g *group) register(it lookup.Item, options ...lookup.RegisterOption) *lookup.Registration {
	return must(g.node.Register(g.t.Context(), it, append(options, lookup.RandomID())...))
}

func (g *group) publish(subject string, fields tuple.Fields) {
	check(g.t, g.node.Bus().Publish(g.t.Context(), subject, fields))
}

type setting struct{ Volts, Amps float64 }

// furnish registers what a small laboratory might have, and returns its power supply.
func (g *group) furnish() *lookup.Registration {
	for i, it := range []lookup.Item{
		item("printer", "hp-3", "10.77.1.31:631", "Location.room=201", "ppm:=30", "duplex:=true"),
		item("printer", "label-maker", "10.77.1.32:9100", "Location.room=104", "ppm:=8"),
		item("camera", "door", "10.77.1.40:554", "Location.room=100", "resolution=1920x1080", "fps:=30"),
		item("camera", "microscope", "10.77.1.41:554", "Location.room=104", "resolution=4096x3000"),
		item("oscilloscope", "scope-1", "10.77.1.52:5025", "Location.room=104", "channels:=4", "mhz:=200"),
		item("robot/arm", "pick-and-place", "10.77.1.60:30002", "Location.room=110", "axes:=6", "state=idle"),
		item("thermometer", "freezer-a", "10.77.1.71:8080", "Location.room=108", "celsius:=-79.5"),
		item("thermometer", "freezer-b", "10.77.1.72:8080", "Location.room=108", "celsius:=-80.1"),
		item("thermometer", "incubator", "10.77.1.73:8080", "Location.room=106", "celsius:=37.0"),
	} {
		g.register(it, lookup.Lease(time.Duration(10+i%3*10)*time.Second))
	}
	must(g.node.RegisterDetached(g.t.Context(), item("database", "results", "10.77.1.10:5432", "engine=postgres"), 0))
	return g.register(item("power-supply", "bench-psu", "", "Location.room=104", "maxVolts:=30", "serial:=9007199254740993"), lookup.Handler(remote.Methods{
		"Set": remote.Func(func(_ context.Context, s setting) (setting, error) { return s, nil }).Doc("Sets the output."),
		"Sample": remote.StreamFunc(func(ctx context.Context, _ struct{}, send func(float64) error) error {
			err := send(3.25)
			<-ctx.Done()
			return err
		}).Doc("Reports the voltage."),
	}))
}
