//go:build lab

package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/ring"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/tuple"
)

// TestLabDashboard drives the page as a user would. Its parts share one Chromium, which is slow to start.
func TestLabDashboard(t *testing.T) {
	l := lab.New(t)
	for _, host := range []string{"hub", "bench", "rack-1", "rack-2"} {
		l.Host(host)
	}
	browser := openBrowser(t, l.Host("hub"))
	for _, part := range []struct {
		name string
		test func(*testing.T, *lab.Lab, *page)
	}{
		{"empty", testEmpty}, {"services", testServices}, {"timeline", testTimeline}, {"hostile", testHostileNames},
		{"many", testTenThousand}, {"spaces", testSpaces}, {"subjects", testSubjects}, {"channels", testChannels},
		{"cluster", testCluster}, {"token", testToken}, {"bonjour", testBonjour},
	} {
		t.Run(part.name, func(t *testing.T) {
			p := browser.in(t)
			p.desktop("light")
			part.test(t, l, p)
		})
	}
}

func testEmpty(t *testing.T, l *lab.Lab, p *page) {
	startGroup(t, l)
	p.open(home)
	p.see("#link", "Live")
	for i, command := range []string{"djinn register printer", "djinn register demo", "djinn space write", "djinn pub", "examples/election"} {
		p.press(fmt.Sprint(i + 1))
		p.see(".empty", command, "--group lab")
		p.capture(fmt.Sprint("empty-", i+1))
	}

	const background = `getComputedStyle(document.body).backgroundColor`
	light := evaluate[string](p, background)
	p.desktop("dark")
	p.await(background+" !== %s", light)
	p.click("#theme")
	p.await(background+" === %s", light)
	p.click("#theme")
}

func testServices(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home)
	p.see("#link", "Live")
	supply := g.furnish()
	p.see("#total", "11 services")
	p.see(".row", "hp-3", "printer", "10.77.1.31:631", "Location.room=201")
	p.see(".row", "results", "no expiry")
	const countdown = `document.querySelector(".row .lease-text").textContent`
	p.await(`/^\d+ s$/.test(` + countdown + `)`)
	p.await(countdown+" !== %s", evaluate[string](p, countdown))
	p.capture("services")
	p.phone("light")
	p.capture("services-phone")
	p.desktop("light")

	p.press("/FREEZ")
	p.names("freezer-a", "freezer-b")
	p.typeIn(".search input", "ppm>=20")
	p.names("hp-3")
	fast := g.register(item("printer", "new", "", "ppm=55"))
	p.names("hp-3", "new")
	fast.Close()
	p.typeIn(".search input", "name~(")
	p.see(".problem", "missing closing")
	p.typeIn(".search input", "")
	p.click(`.chip[data-kind="camera"]`)
	p.names("door", "microscope")
	p.click(`.chip[data-kind=""]`)

	// From here on, by keyboard alone.
	p.see("#total", "11 services")
	p.press("/" + kb.ArrowDown + kb.Enter)
	p.see(".detail", "bench-psu", supply.ID().String(), "9007199254740993", "Sets the output.")
	p.press("\t\t\t" + kb.Enter + "\t" + `{"volt":3.3}` + "\t" + kb.Enter)
	p.see(".detail .problem", "volt")
	p.typeIn("textarea", `{"volts":3.3,"amps":0.5}`+"\t"+kb.Enter)
	p.see(".result", `"volts": 3.3`)
	p.capture("dashboard")
	p.desktop("dark")
	p.capture("dashboard-dark")
	p.phone("dark")
	p.capture("detail-phone")
	p.desktop("light")

	p.click(".method summary")
	p.click(".method button")
	p.see(".method", "Streaming", "3.25")
	p.click(".method button")
	p.see(".method", "Stream ended")
	supply.Close()
	p.see(".detail", "No longer registered")
	p.press(kb.Escape)
	p.await(`document.querySelector(".detail").hidden && document.activeElement.matches(".list")`)
}

func testTimeline(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home + "#/timeline")
	p.see("#link", "Live")
	must(g.node.RegisterDetached(t.Context(), item("camera", "unplugged", ""), 500*time.Millisecond))
	arm := g.register(item("robot/arm", "pick-and-place", "", "state=idle"))
	p.see(".row", "added", "pick-and-place")
	if err := arm.Update(t.Context(), func(it *lookup.Item) { it.Attributes[0] = it.Attributes[0].With("state", "busy") }); err != nil {
		t.Fatal(err)
	}
	p.see(".row", "changed", "state idle → busy")
	p.see(".row", "expired", "unplugged")
	arm.Close()
	p.see(".row", "removed", "withdrew")
	p.capture("timeline")
	p.phone("light")
	p.capture("timeline-phone")
	p.desktop("light")

	// A server that comes back empty: the page keeps what it knew meanwhile, and then finds the difference.
	must(g.node.RegisterDetached(t.Context(), item("camera", "forgotten", ""), 0))
	p.see(".row", "added", "forgotten")
	g.server.Close()
	p.see("#banner", "does not answer")
	p.press("1")
	p.names("forgotten")
	p.capture("offline")
	g.serve("hub")
	p.see("#link", "Live")
	p.press("2")
	p.see(".row", "removed", "forgotten", "gone when contact came back")
}

func testHostileNames(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	const markup = `<img src=x onerror="document.title='owned'"><script>alert(1)</script>`
	g.register(item("printer", markup, "", "note="+markup, `"<b>"=bold`, "__proto__=x", "constructor=y"))
	g.register(item("printer", "invoice\u202efdp.exe \x1b[2J\r\n", ""))
	g.register(item("printer", "Büro v1.2 (2nd\\floor) 打印机 طابعة 🖨", "", "empty=", `blob:={"$bytes":"AAE="}`))
	g.register(item(fmt.Sprintf("%0200d", 1), fmt.Sprintf("%0255d", 2), "", fmt.Sprintf("long=%030000d", 3)))
	g.register(item("djinn.channel/receiver", "odd", "", "Channel.name:=[1]", "Channel.device="+markup, "Ring.epoch=x"))
	p.open(home)
	p.see(".row .name", markup)
	p.see(".row .name", `invoice\u202efdp.exe \u001b[2J\u000d`)
	p.see(".row .name", `Büro v1.2 (2nd\floor) 打印机`)
	p.press("/" + kb.ArrowDown + kb.Enter)
	p.see(".detail", markup, "<b>", "__proto__")
	p.capture("hostile")
	const untouched = `!document.querySelector("main img, main script, main b") && document.title.endsWith("Djinn")`
	p.await(untouched)
	p.press(kb.Escape)
	p.await(`document.activeElement.matches(".list")`)
	p.press(kb.ArrowDown + kb.Enter)
	p.see(".detail", "0002")
	p.capture("hostile-long")
	p.press(kb.Escape)
	p.phone("light")
	p.capture("hostile-phone")
	p.press("5")
	p.see(".graph", markup)
	p.await(untouched)
}

func testTenThousand(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	var registering sync.WaitGroup
	for worker := range 50 {
		registering.Go(func() {
			for i := worker; i < 10_000; i += 50 {
				g.register(item(fmt.Sprint("sensor/kind-", i%20), fmt.Sprint("sensor-", i), fmt.Sprintf("10.8.%d.%d:502", i/250, i%250+1),
					fmt.Sprint("Location.room=", 100+i%90), fmt.Sprint("line:=", i%7)), lookup.Lease(time.Minute))
			}
		})
	}
	registering.Wait()
	p.open(home)
	p.see("#total", "10,000 services")
	p.press("/" + kb.ArrowDown + kb.End)
	p.see(`.row[aria-selected="true"]`, "sensor-9999")
	if elements := evaluate[int](p, `document.querySelectorAll("*").length`); elements > 1000 {
		t.Errorf("the page has %d elements", elements)
	}

	// A new first row must not move what the reader is looking at.
	p.press(kb.PageUp + kb.PageUp)
	const place = `document.querySelector('.row[aria-selected="true"]').getBoundingClientRect().top`
	before := evaluate[float64](p, place)
	g.register(item("lamp", "a lamp", ""))
	p.see("#total", "10,001 services")
	p.await(place+" === %s", before)
	p.capture("many")
	p.typeIn(".search input", "sensor-999 line=3")
	p.names("sensor-9992", "sensor-9999")
}

type Job struct {
	Frame int
	Scene string
}

func testSpaces(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx, render := t.Context(), g.node.Space("render")
	for frame := range 250 {
		if err := render.Write(ctx, must(tuple.From(Job{frame, "harbour"}))); err != nil {
			t.Fatal(err)
		}
	}
	must(render.Claim(ctx, tuple.Type("Job")))
	go g.node.Space("results/final #1").Take(ctx, tuple.Type("Image")) //nolint:errcheck // It waits until the test ends.

	p.open(home + "#/spaces")
	p.see(".tile", "render", "249tuples", "1claimed", "0waiting")
	p.see(".tile", "results/final #1", "1waiting")
	p.see("#total", "the oldest 200")
	p.press("/Job frame>=245")
	p.see("#total", "5 tuples")
	p.click(".row")
	p.see(".result", `"frame": 245`)
	p.capture("spaces")
	p.phone("dark")
	p.capture("spaces-phone")
	p.desktop("light")
	p.click(".tile:nth-child(2)")
	p.see(".card.grow", "results/final #1", "0 tuples")
}

func testSubjects(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	publish := func(subject string, fields tuple.Fields) {
		if err := g.node.Bus().Publish(t.Context(), subject, fields); err != nil {
			t.Fatal(err)
		}
	}
	p.open(home + "#/subjects")
	p.see(`[data-listening="true"]`)
	for i := range 6 {
		publish("sensor.freezer-a.temp", tuple.Fields{"c": -79.5 + float64(i)/4, "door": "closed"})
		publish("sensor.incubator.co2", tuple.Fields{"percent": 5.1})
	}
	publish("robot.arm.done", tuple.Fields{"part": "PCB-1142"})
	p.see("#total", "13 messages")
	p.see(".row:first-child", "robot.arm.done", "part=PCB-1142")
	p.see(".chip", "sensor.incubator.co2", "6")
	p.capture("subjects")
	p.phone("light")
	p.capture("subjects-phone")
	p.desktop("light")

	p.typeIn(".search input", "a..b"+kb.Enter)
	p.see(".problem", "a..b")
	p.typeIn(".search input", "sensor.*.temp"+kb.Enter)
	p.see(`[data-listening="true"]`)
	publish("robot.arm.done", tuple.Fields{})
	publish("sensor.hall.temp", tuple.Fields{"c": 19})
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
	defer must(channel.Listen(ctx, client, "alerts", channel.Reliable, channel.Device("recorder"))).Close()

	p.open(home + "#/channels")
	p.see(".graph .leader", "station-6")
	p.see(".graph", "frames: camera → recorder, datagram", "alerts: no sender → recorder")
	p.await(`document.querySelectorAll(".edge").length === 9 && document.querySelectorAll(".leader").length === 1`)
	p.capture("channels")
	p.phone("dark")
	p.capture("channels-phone")
	highest.Close()
	p.see(".graph .leader", "station-5")
}

func testCluster(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home + "#/cluster")
	p.see(".card", "Registrars", "hub", "this server")
	p.see(".card", "Store default", "Available", "leader")
	p.capture("cluster-one")

	joining := func(config *server.Config) { config.Store.Join = true }
	g.serve("rack-1", joining)
	last := g.serve("rack-2", joining)
	p.see(".card", "3 in reach")
	p.see(".card", "Store default", "survives the loss of 1 member")
	last.Close()
	p.see(".card", "Degraded", "out of reach")
	p.capture("cluster")
	p.phone("dark")
	p.capture("cluster-phone")
}

func testToken(t *testing.T, l *lab.Lab, p *page) {
	const token = "djinn_0123456789abcdef"
	path := filepath.Join(t.TempDir(), "http.token")
	if err := os.WriteFile(path, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	g := startGroup(t, l, func(config *server.Config) { config.HTTP.Listen, config.HTTP.TokenFile = ":7161", path })
	g.register(item("lamp", "desk", ""))
	// At this address the page is no secure context, as on a real LAN.
	p.open(fmt.Sprintf("http://%s:7161/", l.Host("hub").Addr()))
	p.see("h1", "needs a token")
	p.press("wrong" + kb.Enter)
	p.see(".problem", "not one of this server's")
	p.capture("token")
	p.press(token + kb.Enter)
	p.names("desk")
}

func testBonjour(t *testing.T, l *lab.Lab, p *page) {
	startGroup(t, l, func(config *server.Config) { config.Bridge.Import = []string{"_ipp._tcp"} })
	p.open(home)
	p.see(".empty", "No services yet")
	office := l.Host("office")
	office.Avahi()
	printer := office.Start("avahi-publish", "-s", "Büro LaserJet", "_ipp._tcp", "631", "Color=T")
	p.see(".row", "Büro LaserJet", "_ipp._tcp", "Color=T")
	printer.Stop()
	p.see(".empty", "No services yet")
}
