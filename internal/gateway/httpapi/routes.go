package httpapi

import (
	"cmp"
	_ "embed"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/dashboard"
)

// The failures that only HTTP has.
var (
	errToken    = fault.New("token", "a token is needed")
	errNoRoute  = fault.New("no-route", "no such route")
	errMethod   = fault.New("method", "method not allowed")
	errTooLarge = fault.New("too-large", "request too large")
)

//go:embed openapi.json
var openAPI []byte

// A route is one operation of openapi.json.
type route struct {
	pattern string
	// params is as in [api.Operation].
	params string
	handle func(*Gateway, *exchange) error
}

// publicRoutes hold no data of the group's, and need no token.
var publicRoutes = []route{
	{"GET /{$}", "", (*Gateway).dashboardFile},
	{"GET /assets/{file}", "", (*Gateway).dashboardFile},
	{"GET /healthz", "", (*Gateway).health},
	{"GET /readyz", "", (*Gateway).ready},
	{"GET /v1/openapi.json", "", (*Gateway).description},
}

var guardedRoutes = append([]route{
	{"GET /metrics", "", (*Gateway).serveMetrics},
	{"GET /v1/server", "", (*Gateway).serverInfo},
	{"GET /v1/sd/prometheus", "type... where... protocol", (*Gateway).prometheusTargets},
	{"GET /v1/leases", "service...", (*Gateway).listLeases},
	{"GET /v1/calls/{event}", "", (*Gateway).followCall},
	{"DELETE /v1/calls/{event}", "", (*Gateway).stopCall},
}, sharedRoutes()...)

// sharedRoutes serves the operations that every gateway has.
func sharedRoutes() (routes []route) {
	for _, op := range api.Operations {
		if op.Route != "" {
			routes = append(routes, route{op.Route, op.Params, func(g *Gateway, x *exchange) error { return g.run(x, op.Run) }})
		}
	}
	return routes
}

func (g *Gateway) handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range publicRoutes {
		mux.Handle(route.pattern, g.routeHandler(route, true))
	}
	for _, route := range guardedRoutes {
		mux.Handle(route.pattern, g.routeHandler(route, false))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { writeProblem(w, unrouted(mux, w, r)) })

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := cmp.Or(g.checkHost(r), g.checkOrigin(r)); err != nil {
			writeProblem(w, err)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (g *Gateway) routeHandler(route route, public bool) http.Handler {
	signature := api.Operation{Route: route.pattern, Params: route.params}.OverHTTP()
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if public {
			return route.handle(g, &exchange{w: w, r: r})
		}
		if err := g.checkToken(r); err != nil {
			return err
		}
		account := &bodyAccount{budget: &g.bodies}
		defer account.release()
		request, err := g.readRequest(w, r, account, signature)
		if err != nil {
			return err
		}
		return route.handle(g, &exchange{w, r, request, account})
	}
	counter := g.requests.MustCurryWith(prometheus.Labels{"route": route.pattern})
	return promhttp.InstrumentHandlerCounter(counter, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			writeProblem(w, err)
		}
	}))
}

// unrouted says why no route took a request.
func unrouted(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return fault.Errorf(errNoRoute, "there is nothing at %q; /v1/openapi.json lists the routes", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return fault.Errorf(errMethod, "%q takes %s, not %s", r.URL.Path, strings.Join(allowed, " or "), r.Method)
}

func (g *Gateway) dashboardFile(x *exchange) error {
	name := "index.html"
	if file := x.r.PathValue("file"); file != "" {
		name = "assets/" + file
	}
	if !dashboard.ServeFile(x.w, name) {
		return fault.Errorf(errNoRoute, "the dashboard has no file %q", name)
	}
	return nil
}

func (g *Gateway) description(x *exchange) error {
	x.w.Header().Set("Content-Type", "application/json")
	_, _ = x.w.Write(openAPI) // The caller has gone if this fails.
	return nil
}
