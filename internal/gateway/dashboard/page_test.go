//go:build lab

package dashboard_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/djinn/djinn/internal/testkit/proc"
)

var screenshots = flag.String("screenshots", "", "save pictures of the dashboard in this directory")

// The keys that have no character, as WebDriver numbers them.
const (
	backspace = "\ue003"
	tab       = "\ue004"
	enter     = "\ue006"
	escape    = "\ue00c"
	pageUp    = "\ue00e"
	end       = "\ue010"
	down      = "\ue015"
)

// A page is a tab of a browser.
type page struct {
	t       *testing.T
	browser *browser
	context string
}

// newTab opens a tab in front of the others, until the test ends.
func (b *browser) newTab(t *testing.T) *page {
	var created struct{ Context string }
	b.call(t, "browsingContext.create", object{"type": "tab"}, &created)
	p := &page{t, b, created.Context}
	t.Cleanup(func() { p.call("browsingContext.close", object{}, nil) })
	return p
}

func (p *page) call(method string, params object, result any) {
	p.t.Helper()
	params["context"] = p.context
	p.browser.call(p.t, method, params, result)
}

func (p *page) open(url string) {
	p.t.Helper()
	p.call("browsingContext.navigate", object{"url": url, "wait": "complete"}, nil)
}

func (p *page) reload()  { p.call("browsingContext.reload", object{"wait": "complete"}, nil) }
func (p *page) toFront() { p.call("browsingContext.activate", object{}, nil) }
func (p *page) desktop() { p.resize(1400, 820) }
func (p *page) phone()   { p.resize(390, 780) }

func (p *page) resize(width, height int) {
	p.t.Helper()
	p.call("browsingContext.setViewport", object{"viewport": object{"width": width, "height": height}}, nil)
}

// script writes a JavaScript expression, with each argument as JSON.
func script(format string, args ...any) string {
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i], _ = json.Marshal(arg)
	}
	return fmt.Sprintf(format, quoted...)
}

func evaluate[T any](p *page, expression string) (value T) {
	p.t.Helper()
	var outcome struct {
		Result           struct{ Value string }
		ExceptionDetails struct{ Text string }
	}
	p.browser.call(p.t, "script.evaluate", object{
		"expression": "(async () => JSON.stringify(await (" + expression + ") ?? null))()", "awaitPromise": true, "target": object{"context": p.context},
	}, &outcome)
	if err := json.Unmarshal([]byte(outcome.Result.Value), &value); err != nil {
		p.t.Fatalf("%s: %s (%v)", expression, outcome.ExceptionDetails.Text, err)
	}
	return value
}

// eventually waits until a JavaScript expression is truthy, and returns its value.
func eventually[T any](p *page, expression string) T {
	p.t.Helper()
	value := evaluate[*T](p, fmt.Sprintf(`(async () => {
		for (const deadline = Date.now() + %d; ; await new Promise((resolve) => setTimeout(resolve, 20))) {
			const value = %s;
			if (value || Date.now() > deadline) return value || null;
		}
	})()`, proc.Patience.Milliseconds(), expression))
	if value == nil {
		p.t.Fatalf("never true: %s; the page says:\n%.1500q", expression, p.text(".page"))
	}
	return *value
}

// await waits until a JavaScript expression is true.
func (p *page) await(format string, args ...any) {
	p.t.Helper()
	eventually[bool](p, "Boolean("+script(format, args...)+")")
}

const onShow = `[...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && %s.every((text) => e.textContent.includes(text)))`

// see waits until an element that is on show has each of the texts.
func (p *page) see(selector string, texts ...string) {
	p.t.Helper()
	p.await(onShow, selector, append([]string{}, texts...))
}

// lacks checks that no element on show has the text.
func (p *page) lacks(selector, text string) {
	p.t.Helper()
	if evaluate[bool](p, script("Boolean("+onShow+")", selector, []string{text})) {
		p.t.Errorf("%s has %q: %.1500q", selector, text, p.text(selector))
	}
}

// names waits until the rows of the list have exactly these names.
func (p *page) names(names ...string) {
	p.t.Helper()
	p.await(`[...document.querySelectorAll(".row .name")].map((e) => e.textContent).join("|") === %s`, strings.Join(names, "|"))
}

func (p *page) text(selector string) string {
	return evaluate[string](p, script(`document.querySelector(%s)?.innerText ?? ""`, selector))
}

func (p *page) act(source string, actions ...object) {
	p.t.Helper()
	p.call("input.performActions", object{"actions": []object{{"type": source, "id": source, "actions": actions}}}, nil)
}

var buttonDown, buttonUp = object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0}

// moveTo is the move of the mouse to the middle of the first element on show that has the texts.
func (p *page) moveTo(selector string, texts []string) object {
	p.t.Helper()
	box := eventually[struct{ X, Y, Width, Height float64 }](p,
		script(`((e) => e && (e.scrollIntoView({ block: "nearest", inline: "nearest" }), e.getBoundingClientRect()))(`+onShow+`)`, selector, append([]string{}, texts...)))
	return object{"type": "pointerMove", "x": int(box.X + box.Width/2), "y": int(box.Y + box.Height/2)}
}

func (p *page) point(selector string, texts ...string) {
	p.t.Helper()
	p.act("pointer", p.moveTo(selector, texts))
}

// click leaves the mouse in a corner, where it holds no list still.
func (p *page) click(selector string, texts ...string) {
	p.t.Helper()
	p.act("pointer", p.moveTo(selector, texts), buttonDown, buttonUp, object{"type": "pointerMove", "x": 1, "y": 1})
}

func (p *page) press(keys string) {
	p.t.Helper()
	var strokes []object
	for _, key := range keys {
		strokes = append(strokes, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	p.act("key", strokes...)
}

// paste replaces what a box holds, in one stroke, and then fires any further events at it.
func (p *page) paste(selector, text string, events ...string) {
	p.t.Helper()
	p.await(`((e) => e && (e.focus(), e.value = %s, %s.map((type) => e.dispatchEvent(new Event(type)))))(`+onShow+`)`,
		text, append([]string{"input"}, events...), selector, []string{})
}

// filter spares the page its wait for more typing.
func (p *page) filter(text string) {
	p.t.Helper()
	p.paste(".search input", text, "blur")
}

// capture checks that nothing sticks out sideways, and if asked to saves a light and a dark picture.
func (p *page) capture(name string) {
	p.t.Helper()
	p.await(`[document.documentElement, ...document.querySelectorAll(".view, .detail")].every((e) => e.scrollWidth <= e.clientWidth)`)
	if *screenshots == "" {
		return
	}
	time.Sleep(1200 * time.Millisecond) // for the countdowns of new rows
	for _, theme := range []string{"dark", ""} {
		evaluate[string](p, script(`document.documentElement.dataset.theme = %s`, theme))
		var picture struct{ Data []byte }
		p.call("browsingContext.captureScreenshot", object{}, &picture)
		file := strings.Trim(strings.Join([]string{strings.Split(p.t.Name(), "/")[1], name, theme}, "-"), "-") + ".png"
		if err := os.WriteFile(filepath.Join(*screenshots, file), picture.Data, 0o644); err != nil {
			p.t.Fatal(err)
		}
	}
}

// captureBoth captures the page as a desktop and a phone show it. On the phone, a finger must fit each control.
func (p *page) captureBoth(name string) {
	p.t.Helper()
	p.capture(name)
	p.phone()
	p.capture(name + "-phone")
	small := evaluate[[]string](p, `[...document.querySelectorAll("a, button, input, summary, .row")]
		.filter((e) => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).map((e) => e.outerHTML.slice(0, 100))`)
	if len(small) > 0 {
		p.t.Errorf("too small to touch: %q", small)
	}
	p.desktop()
}
