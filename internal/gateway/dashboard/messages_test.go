//go:build lab

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/ring"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/tuple"
)

func testSubjects(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home + "#/subjects")
	p.see(`[data-listening="true"]`)
	for i := range 6 {
		g.publish("sensor.freezer-a.temp", tuple.Fields{"c": -79.5 + float64(i)/4, "door": "closed"})
		g.publish("sensor.incubator.co2", tuple.Fields{"percent": 5.1})
	}
	g.publish("robot.arm.done", tuple.Fields{"part": "PCB-1142", "log": strings.Repeat("ok ", 50_000) + "the end"})
	p.see("#total", "13 messages")
	p.see(".row:first-child", "robot.arm.done", "part=PCB-1142")
	p.see(".chip", "sensor.incubator.co2", "6")
	p.captureBoth("subjects")

	// New messages do not move the row that the mouse is on.
	p.point(".row", "robot.arm.done")
	g.publish("door", tuple.Fields{})
	g.publish("door", tuple.Fields{})
	p.see(".held", "2 new")
	p.act("pointer", buttonDown, buttonUp)
	p.see(".detail", "robot.arm.done", "The first 20,000 of 150,")
	p.capture("message")
	p.click(".cut button")
	p.see(".result", "the end")
	p.see(".row:first-child", "door")
	p.press(escape)

	p.paste(".search input", "a..b")
	p.press(enter)
	p.see(".problem", "a..b")
	p.paste(".search input", "door")
	p.press(enter)
	p.see(`[data-listening="true"]`)
	g.publish("door", tuple.Fields{})
	p.names("door")

	// A new pattern never shows the old one's messages, paused or not.
	p.click(".pause")
	g.publish("door", tuple.Fields{})
	p.see("#total", "1 since the pause")
	p.names("door")
	p.paste(".search input", "sensor.*.temp")
	p.press(enter)
	p.see(".empty", "No messages on sensor.*.temp")
	p.reload()
	p.see(".empty", "No messages on sensor.*.temp")
	g.publish("door", tuple.Fields{})
	g.publish("sensor.hall.temp", tuple.Fields{"c": 19})
	p.names("sensor.hall.temp")
}

func testChannels(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx, client := t.Context(), g.node.Client
	var highest *ring.Member
	for id := range int64(6) {
		highest = must(ring.Join(ctx, client, "line-1", ring.Config{ID: id + 1, Device: fmt.Sprint("station-", id+1), Algorithm: ring.Flooding}))
		defer highest.Close()
	}
	defer must(channel.Listen(ctx, client, "frames", channel.Datagram, channel.Device("recorder"))).Close()
	defer must(channel.Dial(ctx, client, "frames", channel.Device("camera"))).Close()
	defer must(channel.Listen(ctx, client, "control", channel.Reliable, channel.Device("camera"))).Close()
	defer must(channel.Dial(ctx, client, "control", channel.Device("recorder"))).Close()
	defer must(channel.Listen(ctx, client, "alerts-from-the-east-wing-smoke-detectors", channel.Reliable, channel.Device("recorder"))).Close()

	p.open(home + "#/channels")
	p.see(".graph .leader", "station-6")
	p.see(".graph", "frames: camera → recorder, datagram", "detectors: no sender → recorder")
	p.await(`document.querySelectorAll(".edge").length === 9 && document.querySelectorAll(".leader").length === 1`)
	p.see(".edge-label", "alerts-from-the-east-wing-smoke-detectors")
	p.await(`[...document.querySelectorAll(".graph text")].every((text) => {
		const [inner, outer] = [text, text.closest("svg")].map((e) => e.getBoundingClientRect());
		return inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom;
	})`)
	p.captureBoth("channels")
	highest.Close()
	p.see(".graph .leader", "station-5")
}

func testMailboxes(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home + "#/mailboxes")
	p.click("a.button", "Add")
	p.paste(".action input", "door")
	p.press(enter)
	p.see(".detail", "It has none", "None is waiting")
	p.paste(".action input", "rings")
	p.paste(".action input[placeholder]", "door.>")
	p.press(enter)
	p.see(".done", "Subscribed.")
	p.see(".subscription", "rings", "subject door.>", "active")

	g.publish("door.front", tuple.Fields{"who": "<b>ann</b>"})
	p.see(".row", "door", "1 waiting", "subject door.>")
	p.click(".message summary", "door.front", "who=<b>ann</b>")
	p.see(".message .result", `"seq"`)
	p.captureBoth("mailboxes")
	// Looking took nothing.
	check(t, must(g.node.Mailbox("door").TryReceive(t.Context())).Ack(t.Context()))
	p.see(".detail", "None is waiting")

	p.click("button", "Unsubscribe")
	p.press(enter)
	p.see(".detail", "It has none")
	p.click("button", "Delete")
	p.press(enter)
	p.see(".detail", "There is no such mailbox")
	p.see(".empty", "No mailboxes yet")
}
