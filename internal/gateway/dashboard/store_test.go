//go:build lab

package dashboard_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/reserve"
	"github.com/djinn/djinn/server"
	"github.com/djinn/djinn/space"
	"github.com/djinn/djinn/tuple"
)

type Job struct {
	Frame int
	Scene string
}

func testSpaces(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx, render := t.Context(), g.node.Space("render")
	var jobs []tuple.Tuple
	for frame := range 450 {
		jobs = append(jobs, must(tuple.From(Job{frame, []string{"harbour", "Big Hall"}[frame%2]})))
	}
	check(t, render.Write(ctx, jobs...))
	go g.node.Space("results/final #1").Take(ctx, tuple.Type("Image")) //nolint:errcheck // It waits until the test ends.

	p.open(home + "#/spaces")
	p.see(".tile", "results/final #1", "1 waiting")
	p.see("#total", "450 tuples, the oldest 200 shown")
	for _, example := range [][2]string{{"437", "1 tuple"}, {"scene='Big Hall'", "225 tuples, the oldest 200 shown"}, {"Job frame >= 445", "5 tuples"}} {
		p.filter(example[0])
		p.await(`document.querySelector("#total").textContent === %s`, example[1])
	}

	// The highlight stays on its tuple, and the view on its space.
	p.click(".row", "frame=447")
	must(render.Take(ctx, tuple.Where("frame=445")))
	check(t, g.node.Space("a-new-space").Write(ctx, jobs[0]))
	p.see("#total", "4 tuples")
	p.see(`.row[aria-selected="true"]`, "frame=447")
	p.see(".tile:last-child", "a-new-space", "1 tuple0 claimed")
	p.see(".tile:first-child[aria-current]", "render")
	p.reload()
	p.see(".detail .result", `"frame": 447`)
	p.press(escape)

	scans := g.node.Space("scans")
	for n := range 3 {
		check(t, scans.Write(ctx, tuple.Must("Scan", tuple.Fields{"n": n, "pixels": strings.Repeat("0 ", 50_000) + "the end"})))
	}
	p.click(".tile", "scans")
	p.click(".row", "n=2", "100 kB")
	p.click(".cut button", "Show all")
	p.see(".result", "the end")
}

func testQueue(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx, render := t.Context(), space.Of[Job](g.node.Space("render"))
	for frame := range 8 {
		check(t, render.Write(ctx, Job{frame, "harbour"}))
	}
	for _, cause := range []string{"exit status 3: no texture for boat.obj", "exit status 137: out of memory"} {
		must(must(render.Claim(ctx, tuple.Type("Job"), space.Attempts(1))).FailWith(ctx, errors.New(cause)))
	}
	must(render.Claim(ctx, tuple.Type("Job")))
	check(t, space.After(render, time.Hour).Write(ctx, Job{100, "night"}))
	check(t, g.node.Space("thumbnails").Write(ctx, tuple.Must("Image", tuple.Fields{"path": "a.png"})))

	p.open(home + "#/spaces/render")
	p.see(".tile", "render", "5 tuples", "1 claimed", "2 failed")
	p.click(".chip", "Claimed")
	p.see(".row", "frame=2", "attempt 1", "since")
	p.click(".chip", "Delayed")
	p.see(".row", "frame=100", "Due at")
	p.click(".chip", "Failed")
	p.see(".row", "frame=1", "out of memory", "1 attempt")
	p.captureBoth("queue")
	p.phone()
	p.reload()
	p.see(".chip[aria-current]", "Failed2")
	p.await(`((chip) => chip.getBoundingClientRect().right <= chip.parentElement.getBoundingClientRect().right)(document.querySelector(".chip[aria-current]"))`)
	p.desktop()
	p.click(".row", "frame=0")
	p.see(".detail", "Last failure", "no texture for boat.obj")
	p.capture("failure")
	p.press(escape)
	p.filter("frame=0")
	p.click("button", "Retry these")
	p.see(".done", "1 tuple went back to render")
	p.see(".tile", "6 tuples", "1 failed")
}

func testValues(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx, target := t.Context(), space.NewRegister[int](g.node.Space("oven"), "target/°C")
	check(t, target.Set(ctx, 180))
	p.open(home + "#/spaces")
	p.click(".row", "target/°C", "180")
	p.see(".detail .result", "180")

	// A change made meanwhile is not overwritten unseen.
	p.paste("textarea", "200")
	check(t, target.Set(ctx, 190))
	p.click("button", "Save")
	p.see(".detail", "Someone else has changed it", "190")
	p.captureBoth("values")
	p.paste("textarea", "200")
	p.press(tab + enter)
	p.see(".done", "Saved")
	if value, _, err := target.Get(ctx); value != 200 {
		t.Errorf("the value is %d, %v", value, err)
	}
	p.click("button", "Delete")
	p.press(enter)
	p.see(".loading", "No value is set")

	p.click(".button", "Add a value")
	p.paste(".detail input", "mode")
	p.paste("textarea", "eco")
	p.press(tab + enter)
	p.see(".problem", "double quotes")
	p.paste("textarea", `"eco"`)
	p.press(tab + enter)
	p.see(".row", "mode", "eco")
	p.paste(".detail input", "..")
	p.press(enter)
	p.see(".problem", "A browser cannot ask")
}

func testLocks(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	ctx := t.Context()
	scope := g.register(item("oscilloscope", "scope-1", "10.77.1.52:5025", "mhz:=200"))
	g.register(item("oscilloscope", "scope-2", "10.77.1.53:5025", "mhz:=500"))
	p.open(home + "#/services/" + scope.ID().String())
	p.paste(".action input", "calibration")
	p.click("button", "Reserve")
	p.see(".row", "scope-1", "Reserved by calibration")
	p.see(".detail", "Held by", "Until")
	p.paste(".action input", "1 moment")
	p.press(enter)
	p.see(".problem", "1 moment")
	p.paste(".action input", "2 days 3 hours")
	p.press(enter)
	p.see(".done", "Booked until")
	if booking := must(g.node.Store().Locks(ctx, "device:"))[0]; time.Until(booking.Until).Round(time.Hour) != 51*time.Hour {
		t.Errorf("booked until %v", booking.Until)
	}
	p.captureBoth("reserved")
	p.click(".chip", "Free")
	p.names("scope-2")

	backup := must(g.node.Store().Lock(ctx, "backup", space.As("nightly"), space.Lease(time.Minute)))
	go g.node.Store().Lock(ctx, "backup", space.As("restore-test"))                                                                      //nolint:errcheck // It holds the lock until the test ends.
	go reserve.Acquire(ctx, g.node, reserve.Request{Devices: []lookup.Template{lookup.Type("oscilloscope").Where("mhz<300")}, As: "ci"}) //nolint:errcheck // It waits until then.
	p.see(".detail .line", "ci on bench, for oscilloscope mhz<300")
	p.press("7")
	p.see(".row", "waiting", "ci on bench", "wants oscilloscope mhz<300")
	p.see(".row", "scope-1", "booked", "calibration")
	p.see(".row", "backup", "waiting", "restore-test", "Number 1 in line")
	p.see("#total", "2 held, 2 waiting")
	p.captureBoth("locks")
	p.click(".row", "backup", "held", "nightly")
	p.click("button", "Unlock")
	p.see(".detail", "This takes it from nightly")
	p.capture("unlock")
	check(t, backup.Err())
	p.press(enter)
	p.see(".row", "backup", "revoked", "nightly", "Unlocked by force")
	proc.Eventually(t, "the holder learns of it", func() bool { return errors.Is(backup.Err(), space.ErrRevoked) })
	backup.Unlock(ctx) //nolint:errcheck // It has lost the lock, and only hands it on.
	p.see(".row", "backup", "held", "restore-test")
}

func testStatus(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	p.open(home + "#/cluster")
	p.see(".card", "Servers", "hub", "this server")
	p.see(".card", "Store default", "Available", "leader")
	p.capture("status-one")

	must(g.node.RegisterDetached(t.Context(), item("camera", "unplugged", ""), 500*time.Millisecond))
	joining := func(config *server.Config) { config.Store.Join = true }
	g.serve("rack-1", joining)
	last := g.serve("rack-2", joining)
	p.see(".card", "3 in reach")
	p.see(".card", "Store default", "survives the loss of 1 member")
	last.Close()
	p.see(".card", "Degraded", "out of reach")
	p.see(".card", "Went missing", "unplugged")
	p.see(".finding code", "djinn")
	p.see("#total", "problem")
	p.captureBoth("status")
}
