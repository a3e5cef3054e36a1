//go:build lab

package dashboard_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
	"github.com/djinn/djinn/tuple"
)

func testServices(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home)
	p.see("#link", "Live")
	supply := g.furnish()
	p.see("#total", "11 services")
	p.see(".row", "hp-3", "printer", "10.77.1.31:631", "Location.room=201")
	p.see(".row", "results", "no expiry")
	p.await(`/^\d+ s$/.test(document.querySelector(".row .lease-text").textContent)`)
	p.captureBoth("services")

	// By keyboard alone.
	p.press("/" + down + enter)
	p.see(".detail", "bench-psu", supply.ID().String(), "9007199254740993", "Sets the output.", "Nobody has it")
	p.press(tab + tab + tab + enter + tab + `{"volts":3.3,"amps":0.5}` + tab + enter)
	p.see(".result", `"volts": 3.3`)
	p.captureBoth("dashboard")

	// Where the panel covers the list, the focus cannot go behind it.
	p.phone()
	p.await(`document.querySelector(".view").inert`)
	p.press("/")
	p.await(`document.activeElement.closest(".detail")`)
	supply.Close()
	p.see(".detail", "No longer registered")
	p.press(escape)
	p.await(`document.querySelector(".detail").hidden && document.activeElement.matches(".list")`)
}

func testFilter(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	laser := item("printer", "HP Laser 3", "", "ppm:=45", "site=Big Hall", "fw=1.10.2", "size:=[4, 3]")
	laser.ID = uuid.MustParse("437c0ffe-e437-4000-8000-000000000437")
	must(g.node.Register(t.Context(), laser))
	g.register(item("printer/label", "HP 3 Laser", "", "ppm:=1", "site=Big", "fw=1.2.0", "duplex:=true"))
	g.register(item("camera", "gate", "10.0.0.1:437", "ppm:=50", "type=dome"))
	p.open(home)
	for _, example := range [][]string{
		{"ppm >= 45", "gate", "HP Laser 3"}, {`"HP Laser 3"`, "HP Laser 3"}, {"type=printer", "HP 3 Laser", "HP Laser 3"}, {"437", "gate"},
		{"site='Big Hall'", "HP Laser 3"}, {"LASER and ppm < 2", "HP 3 Laser"}, {"site = “Big Hall”, ppm ≥ 2", "HP Laser 3"}, {`"type"=dome`, "gate"},
		{"fw:>=v1.9", "HP Laser 3"}, {"'ppm>=50'", "gate"}, {"type = printer !duplex?", "HP Laser 3"}, {"duplex?", "HP 3 Laser"},
		{"size:=[4, 3]", "HP Laser 3"}, {"ppm=>46", "gate"}, {`site="Big Hall`, "HP Laser 3"}, {"dome", "gate"}, {"437C0FFE", "HP Laser 3"},
	} {
		p.filter(example[0])
		p.names(example[1:]...)
	}
	for typed, advice := range map[string]string{
		"PPM>3": "write ppm, not PPM", "ppm >=": "until a value follows", "fw>=1.9": "fw:>=v1.9", "gate or hp": "name~door|gate",
		"site=Big Halls": "the condition site=Big and the text “halls”", "name~(": "missing closing",
	} {
		p.filter(typed)
		p.see(".view", advice)
	}

	// The address holds the view, and a condition goes on being tested.
	p.filter("ppm>=40")
	p.click(`.chip[data-key="printer"]`)
	p.names("HP Laser 3")
	p.click(".row")
	p.reload()
	p.names("HP Laser 3")
	p.see(".detail", "Big Hall")
	p.see(".chip[aria-current]", "printer")
	p.await(`document.querySelector(".search input").value === "ppm>=40"`)
	g.register(item("printer", "new", "", "ppm=55"))
	p.names("HP Laser 3", "new")
	p.press("5")
	p.see("h1", "Channels")
	p.press("1")
	p.names("HP Laser 3", "new")

	check(t, g.node.Space("builds").Write(t.Context(), tuple.Must("Build", tuple.Fields{"fw": "1.10"})))
	for _, view := range []string{"timeline", "spaces/builds"} {
		p.open(home + "#/" + view + "?q=fw>=1.9")
		p.see(".hint", "leaves out 1.10", "fw:>=v1.9")
	}
}

func testCalls(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	var doses atomic.Int32
	finish := make(chan struct{})
	pump := g.register(item("pump", "acid", ""), lookup.Handler(remote.Methods{
		"Dose": remote.Func(func(ctx context.Context, s setting) (string, error) {
			n := doses.Add(1)
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return fmt.Sprint("dose ", n), nil
		}),
		"Flow": remote.StreamFunc(func(ctx context.Context, _ struct{}, send func(int) error) error {
			for n := range 150 {
				if err := send(n); err != nil {
					return err
				}
			}
			<-ctx.Done()
			return nil
		}),
	}))
	p.open(home + "#/services/" + pump.ID().String())
	p.click("summary", "Dose")
	p.paste("textarea", `{"volt":3.3}`)
	p.click(".method button", "Call")
	p.see(".call .problem", "volt")

	// A second click neither ends the call nor makes another, and a later call does not hide it.
	p.paste("textarea", "{}")
	p.point(".method button", "Call")
	p.press(tab + enter)
	p.act("pointer", buttonDown, buttonUp)
	close(finish)
	p.see(".call", "Returned", "dose 1")
	p.press(enter)
	p.see(".calls", "dose 2", "dose 1")

	p.click("summary", "Dose")
	p.click("summary", "Flow")
	p.click(".method button", "Call")
	p.see(".call", "Streaming: 150 results, of which the last 100 are shown", "149")
	p.click(".stop")
	p.see(".call", "Stopped: 150 results")
	if doses.Load() != 2 {
		t.Errorf("%d doses", doses.Load())
	}

	// A browser has six connections, and no call holds one: seven of each kind run at once.
	var running atomic.Int32
	run := func(ctx context.Context) error {
		running.Add(1)
		defer running.Add(-1)
		<-ctx.Done()
		return ctx.Err()
	}
	methods := remote.Methods{}
	for i := range 7 {
		methods[fmt.Sprint("Run", i)] = remote.Func(func(ctx context.Context, _ struct{}) (int, error) { return 0, run(ctx) })
		methods[fmt.Sprint("Send", i)] = remote.StreamFunc(func(ctx context.Context, _ struct{}, _ func(int) error) error { return run(ctx) })
	}
	awaitRunning := func(n int32) {
		t.Helper()
		proc.Eventually(t, fmt.Sprint(n, " running calls"), func() bool { return running.Load() == n })
	}
	p.open(home + "#/services/" + g.register(item("oven", "kiln", ""), lookup.Handler(methods)).ID().String())
	p.see("summary", "Send6")
	evaluate[any](p, `document.querySelectorAll(".method form").forEach((form) => form.requestSubmit())`)
	awaitRunning(14)
	g.register(item("oven", "latecomer", ""))
	p.see(".row", "latecomer")
	evaluate[any](p, `[...document.querySelectorAll(".stop")].slice(0, 8).forEach((stop) => stop.click())`)
	awaitRunning(6)
	p.press(escape) // Closing the panel ends streams.
	awaitRunning(0)
}

func testHostileNames(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	const markup = `<img src=x onerror="document.title='owned'"><script>alert(1)</script>`
	g.register(item("printer", markup, "", "note="+markup, `"<b>"=bold`, "__proto__=x", "constructor=y"))
	g.register(item("printer", "invoice\u202efdp.exe \x1b[2J\r\n", ""))
	g.register(item("printer", "Büro v1.2 (2nd\\floor) 打印机 طابعة 🖨", "", "empty=", `blob:={"$bytes":"AAE="}`))
	g.register(item(fmt.Sprintf("%0200d", 1), fmt.Sprintf("%0255d", 2), "", fmt.Sprintf("long=%030000d", 3)))
	g.register(item("djinn.channel/receiver", "odd", "", "Channel.name:=[1]", "Channel.device="+markup, "Ring.epoch=x"))
	rightToLeft := "ראשית " + strings.Repeat("מדפסת ", 20)
	g.register(item("printer", rightToLeft, "", "maximumOperatingTemperature=40"))
	p.open(home)
	p.see(".row .name", rightToLeft)
	p.await(`((name, start) => {
		start.setStart(name.firstChild, 0), start.setEnd(name.firstChild, 5);
		const [box, word] = [name.getBoundingClientRect(), start.getBoundingClientRect()];
		return word.left >= box.left && word.right <= box.right + 1;
	})(`+onShow+`, new Range())`, ".row .name", []string{rightToLeft})
	p.click(".row", rightToLeft)
	p.see("dt", "maximumOperatingTemperature")
	p.await(`[...document.querySelectorAll("dt")].every((name) => name.offsetHeight < 25)`)
	p.capture("right-to-left")
	p.press(escape)
	p.await(`document.activeElement.matches(".list")`)
	p.see(".row .name", markup)
	p.see(".row .name", `invoice\u202efdp.exe \u001b[2J\u000d`)
	p.see(".row .name", `Büro v1.2 (2nd\floor) 打印机`)
	p.press("/" + down + enter)
	p.see(".detail", markup, "<b>", "__proto__")
	p.capture("hostile")
	const untouched = `!document.querySelector("main img, main script, main b") && document.title.endsWith("Djinn")`
	p.await(untouched)
	p.press(escape)
	p.await(`document.activeElement.matches(".list")`)
	p.press(down + enter)
	p.see(".detail", "0002")
	p.capture("hostile-long")
	p.press(escape)
	p.phone()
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
	p.click("button.chip", "More")
	p.await(`document.querySelectorAll('.chip[data-key^="sensor/"]').length === 20 && ((e) => e.scrollWidth <= e.clientWidth)(document.querySelector(".chips"))`)
	p.press("/" + down + end)
	p.see(`.row[aria-selected="true"]`, "sensor-9999")
	if elements := evaluate[int](p, `document.querySelectorAll("*").length`); elements > 1000 {
		t.Errorf("the page has %d elements", elements)
	}

	// A new first row must not move what the reader is looking at.
	p.click("button.chip", "Fewer")
	p.press("/" + down + end + pageUp + pageUp)
	const place = `document.querySelector('.row[aria-selected="true"]').getBoundingClientRect().top`
	before := evaluate[float64](p, place)
	g.register(item("lamp", "a lamp", ""))
	p.see("#total", "10,001 services")
	p.await(place+" === %s", before)
	p.capture("many")
	p.filter("sensor-999 line=3")
	p.names("sensor-9992", "sensor-9999")

	p.open(home + "#/timeline")
	p.see(".row", "a lamp")
	p.click(".hint a", "Show older ones")
	p.see(".hint", "These are from before", "Only 2,000 events")
	p.lacks(".row", "a lamp")
}

func testTimeline(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	// All but the last of this happens before the page is opened.
	must(g.node.RegisterDetached(t.Context(), item("camera", "unplugged", ""), 500*time.Millisecond))
	web := g.register(item("web", "wiki", "10.77.1.9:80", "Location.room=12"))
	check(t, web.CloseBecause("check failed: connection refused"))
	arm := g.register(item("robot/arm", "pick-and-place", "", "state=idle"))
	p.open(home + "#/timeline")
	p.see(".row", "added", "pick-and-place")
	check(t, arm.Update(t.Context(), func(it *lookup.Item) { it.Attributes[0] = it.Attributes[0].With("state", "busy") }))
	p.see(".row", "changed", "state idle → busy")
	p.see(".row", "expired", "unplugged")
	p.see(".row", "removed", "wiki", "check failed: connection refused")
	p.see(".row:has(.badge.bad)", "wiki")
	p.captureBoth("timeline")

	// Once things have been quiet for a while, the page no longer reads the last events again and again.
	evaluate[any](p, `void (performance.clearResourceTimings(), performance.now = ((now) => () => now() + 30_000)(performance.now.bind(performance)))`)
	p.await(`performance.getEntriesByType("resource").some((request) => Date.parse(new URL(request.name).searchParams.get("since")) > %s)`, time.Now().UnixMilli())

	for _, example := range [][]string{
		{"connection refused", "wiki"}, {"idle → busy", "pick-and-place"}, {"type=web", "wiki", "wiki"}, {"expired", "unplugged"},
		{"room = 12 removed", "wiki"}, {web.ID().String(), "wiki", "wiki"},
	} {
		p.filter(example[0])
		p.names(example[1:]...)
	}

	// A page that never saw the device still knows what became of it.
	p.open(home + "#/services/" + web.ID().String())
	p.reload()
	p.see(".detail", "wiki", "No longer registered", "check failed: connection refused", "10.77.1.9:80")
	p.captureBoth("departed")
	p.open(home + "#/services/11111111-2222-3333-4444-555555555555")
	p.see(".detail", "No such service")

	// A server that is listed and gives no record.
	p.open(home + "#/timeline")
	p.see(".row", "wiki")
	ghost := g.register(item("djinn.registrar", "rack-9", "", `Registrar.groups:=["lab"]`))
	p.see(".problem", "The record is partial: the server on rack-9")
	check(t, ghost.Close())
	p.await(`!document.querySelector(".problem")`)
}
