package office

import (
	"context"
	"fmt"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/events"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// Controller knows no address: it asks for devices by what they are and where they stand.
func Controller(ctx context.Context, node *djinn.Node, lampName string) error {
	lamp := lookup.Type("lamp").Where("Location.room=201")
	if lampName != "" {
		lamp = lamp.Where(fmt.Sprintf("name=%q", lampName))
	}
	thermostat := lookup.Type("thermostat").Where("Location.room=201")
	printer := lookup.Type("printer").Where("ppm>=20")
	for _, wanted := range []lookup.Template{lamp, thermostat, printer} {
		items, err := node.Await(ctx, wanted, 1) // so the devices may start later than we do
		if err != nil {
			return err
		}
		fmt.Printf("found the %s %q\n", items[0].Types[0], items[0].Name)
	}

	state, err := remote.Call[Brightness](ctx, node.Service(lamp), "On", Brightness{80})
	if err != nil {
		return err
	}
	fmt.Printf("the lamp is on at %d%%\n", state.Level)

	if err := heat(ctx, node.Service(thermostat), Temperature{21}); err != nil {
		return err
	}

	// Any printer that is fast enough will do.
	for progress, err := range remote.Stream[Progress](ctx, node.Service(printer).Any(), "Print", Document{"Agenda", 2}) {
		if err != nil {
			return err
		}
		fmt.Printf("printed page %d of %d\n", progress.Page, progress.Of)
	}
	return nil
}

// heat sets the target, and follows the readings until the room reaches it.
func heat(ctx context.Context, thermostat remote.Target, target Temperature) error {
	readings, err := events.Subscribe[Temperature](ctx, thermostat, "Readings")
	if err != nil {
		return err
	}
	defer readings.Close()
	if _, err := remote.Call[struct{}](ctx, thermostat, "Set", target, remote.Idempotent); err != nil {
		return err
	}
	for reading, err := range readings.Events(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("the room is at %d °C\n", reading.Value.Celsius)
		if reading.Value == target {
			break
		}
	}
	return nil
}
