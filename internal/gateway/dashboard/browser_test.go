//go:build lab

package dashboard_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/internal/testkit/proc"
)

var screenshots = flag.String("screenshots", "", "save pictures of the dashboard in this directory")

// A page is a tab of a Chromium that runs on a lab host, and so can reach nothing else.
type page struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, host *lab.Host) *page {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.NoSandbox, // The lab runs as root.
		chromedp.StartTimeout(time.Minute), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			inside := host.Command(cmd.Path, cmd.Args[1:]...)
			cmd.Path, cmd.Args, cmd.Env, cmd.SysProcAttr = inside.Path, inside.Args, inside.Env, inside.SysProcAttr
		}))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	console := chromedp.Console(ctx)
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range console {
			// The browser also logs each request that a test makes fail.
			if err == nil && message.Source != "network" {
				t.Errorf("the page logged: %v at %s:%d", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		<-heard
	})
	p := &page{t, ctx}
	p.desktop("light")
	return p
}

// in returns the page for use by a subtest.
func (p *page) in(t *testing.T) *page { return &page{t, p.ctx} }

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, proc.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatalf("%v; the page says:\n%s", err, p.text("body"))
	}
}

func (p *page) open(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (p *page) desktop(scheme string) { p.screen(scheme, 1400, 820) }
func (p *page) phone(scheme string)   { p.screen(scheme, 390, 780, chromedp.EmulateMobile) }

func (p *page) screen(scheme string, width, height int64, options ...chromedp.EmulateViewportOption) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height, options...))
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	if err != nil {
		p.t.Fatal(err)
	}
}

// script writes a JavaScript expression, with each argument as JSON.
func script(format string, args ...any) string {
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i], _ = json.Marshal(arg)
	}
	return fmt.Sprintf(format, quoted...)
}

func evaluate[T any](p *page, expression string) T {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return result
}

// await waits until a JavaScript expression is true.
func (p *page) await(format string, args ...any) {
	p.t.Helper()
	expression := script(format, args...)
	for deadline := time.Now().Add(proc.Patience); !evaluate[bool](p, "Boolean("+expression+")"); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s; the page says:\n%.1500q", expression, p.text("main"))
		}
	}
}

// see waits until an element that is on show has each of the texts.
func (p *page) see(selector string, texts ...string) {
	p.t.Helper()
	p.await(`[...document.querySelectorAll(%s)].some((e) => e.checkVisibility() && %s.every((text) => e.textContent.includes(text)))`,
		selector, append([]string{}, texts...))
}

// names waits until the rows of the list have exactly these names.
func (p *page) names(names ...string) {
	p.t.Helper()
	p.await(`[...document.querySelectorAll(".row .name")].map((e) => e.textContent).join("|") === %s`, strings.Join(names, "|"))
}

func (p *page) text(selector string) string {
	return evaluate[string](p, script(`document.querySelector(%s)?.innerText ?? ""`, selector))
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// press types as a keyboard does. [chromedp.KeyEvent] would send each character apart
// from its key, so that a shortcut which the page has taken would still be typed.
func (p *page) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		strokes := kb.Encode(key)
		if len(strokes) == 3 {
			strokes[0].Text = strokes[1].Text
			strokes = slices.Delete(strokes, 1, 2)
		}
		for _, stroke := range strokes {
			if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *stroke); err != nil {
				p.t.Fatal(err)
			}
		}
	}
}

// typeIn replaces what a box holds.
func (p *page) typeIn(selector, text string) {
	p.t.Helper()
	p.see(selector)
	evaluate[bool](p, script(`((e) => (e.focus(), e.select(), true))(document.querySelector(%s))`, selector))
	p.press("\b" + text)
}

// capture checks that nothing sticks out sideways, and saves a picture if asked to.
func (p *page) capture(name string) {
	p.t.Helper()
	p.await(`[document.documentElement, ...document.querySelectorAll(".view, .detail")].every((e) => e.scrollWidth <= e.clientWidth)`)
	if *screenshots == "" {
		return
	}
	time.Sleep(1200 * time.Millisecond) // for the countdowns of new rows
	picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}
