//go:build lab

package dashboard_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/testkit/lab"
	"github.com/djinn/djinn/tuple"
)

// A proxy stands between the browser and the server, under a prefix, and can fail as either would.
type proxy struct {
	home string
	// fault takes the requests to the API for which it returns true.
	fault atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func startProxy(t *testing.T, host *lab.Host) *proxy {
	ctx := host.Context(t.Context())
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(home)))
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.Transport = &http.Transport{DialContext: func(_ context.Context, _, addr string) (net.Conn, error) { return network.From(ctx).Dial(ctx, addr) }}
	p := &proxy{}
	s := &httptest.Server{Config: &http.Server{Handler: http.StripPrefix("/djinn", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := p.fault.Load(); fault == nil || !(*fault)(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))}}
	check(t, host.Do(func() (err error) {
		s.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	s.Start()
	t.Cleanup(s.Close)
	p.home = s.URL + "/djinn/"
	return p
}

// refuse answers with a problem for the paths that have a part.
func (p *proxy) refuse(part, code string) {
	p.fault.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		matches := strings.Contains(r.URL.Path, part)
		if matches {
			http.Error(w, `{"status":503,"code":"`+code+`","detail":"it failed"}`, http.StatusServiceUnavailable)
		}
		return matches
	}))
}

// hang answers nothing until ctx ends.
func (p *proxy) hang(ctx context.Context) {
	p.fault.Store(new(func(http.ResponseWriter, *http.Request) bool {
		<-ctx.Done()
		return false
	}))
}

func testOutage(t *testing.T, l *lab.Lab, p *page) {
	g := startGroup(t, l)
	proxy := startProxy(t, l.Host("hub"))
	supply := g.furnish()
	check(t, g.node.Space("render").Write(t.Context(), tuple.Must("Job", tuple.Fields{"frame": 7})))

	proxy.refuse("/methods", "unreachable")
	p.open(proxy.home + "#/services/" + supply.ID().String())
	p.see(".detail .problem", "cannot be reached", "Trying again")
	proxy.fault.Store(nil)
	p.see(".method", "Sets the output.")

	p.press("3")
	p.see(".row", "frame=7")
	proxy.refuse("/v1/spaces", "no-store")
	p.see(".problem", "The store is out of reach", "Status shows")
	p.see(".is-stale .row", "frame=7")
	p.see(".tile", "1 tuple")
	p.capture("no-store")
	p.reload()
	p.see(".loading", "Not known")
	p.lacks(".view", "0 tuples")

	hung, recovered := context.WithCancel(t.Context())
	defer recovered()
	p.open(proxy.home + "#/services?q=ppm>=20")
	p.names("hp-3")
	proxy.hang(hung)
	p.see("#banner", "stopped answering")
	p.see("#link", "No answer")
	recovered()
	p.see("#link", "Live")

	// A server that comes back empty: the page keeps what it knew meanwhile, and then finds the difference.
	g.node.Close()
	p.filter("")
	p.names("results")
	g.server.Close()
	p.see("#banner", "does not answer", "djinn serve")
	p.filter("engine=postgres")
	p.see(".problem", "this filter could not be loaded")
	p.names("results")
	p.lacks(".view", "No service matches")
	p.capture("offline")
	p.click(".row")
	p.phone()
	p.see(".detail", "postgres")
	p.await(`((box) => document.elementFromPoint(box.x + 50, box.y + 10).id === "banner")(document.querySelector("#banner").getBoundingClientRect())`)
	p.capture("offline-phone")
	g.serve("hub")
	p.see("#link", "Live")
	p.see(".detail", "No longer registered")
}

// A browser has six connections to a server. These six tabs follow eleven streams, and all but the last are hidden.
func testManyTabs(t *testing.T, l *lab.Lab, first *page) {
	g := startGroup(t, l)
	supply := g.furnish()
	p := first
	for range 5 {
		p.open(home + "#/subjects")
		p.see(`[data-listening="true"]`)
		p = first.browser.newTab(t)
	}
	p.open(home + "#/services/" + supply.ID().String())
	p.click("summary", "Set")
	p.paste("textarea", `{"volts":5}`)
	p.press(tab + enter)
	p.see(".result", `"volts": 5`)

	// Firefox has hidden the tab by now. Headless Chromium never does.
	evaluate[any](first, `void Object.defineProperty(document, "hidden", { value: true, configurable: true })`)
	evaluate[any](first, "performance.clearResourceTimings()")
	g.publish("door", tuple.Fields{"rang": true})
	first.await(`performance.getEntriesByType("resource").filter((request) => request.name.includes("/subjects/")).length >= 1`)
	evaluate[bool](first, "delete document.hidden")
	first.toFront()
	first.names("door")
}
