package httpapi

import (
	"cmp"
	_ "embed"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/djinn/djinn/internal/base/fault"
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
	// params lists the query parameters, of which those that end in "..." may be
	// repeated, and then BODY if the request may have one.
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

var guardedRoutes = []route{
	{"GET /metrics", "", (*Gateway).serveMetrics},
	{"GET /v1/server", "", (*Gateway).serverInfo},
	{"GET /v1/registrars", "", (*Gateway).listRegistrars},
	{"GET /v1/cluster", "", (*Gateway).clusterStatus},

	{"GET /v1/services", "type... where... limit wait", (*Gateway).listServices},
	{"POST /v1/services", "lease BODY", (*Gateway).postService},
	{"GET /v1/services/{id}", "", (*Gateway).getService},
	{"PUT /v1/services/{id}", "lease BODY", (*Gateway).putService},
	{"DELETE /v1/services/{id}", "", (*Gateway).deleteService},
	{"GET /v1/watch", "type... where...", (*Gateway).watchServices},
	{"GET /v1/browse/types", "type... where... prefix", (*Gateway).browseTypes},
	{"GET /v1/browse/attributes", "type... where...", (*Gateway).browseAttributes},
	{"GET /v1/browse/values", "type... where... field", (*Gateway).browseValues},
	{"GET /v1/sd/prometheus", "type... where... protocol", (*Gateway).prometheusTargets},

	{"GET /v1/services/{id}/methods", "", (*Gateway).listMethods},
	{"POST /v1/services/{id}/methods/{method}", "stream timeout BODY", (*Gateway).callByID},
	{"POST /v1/call/{method}", "type... where... any stream timeout BODY", (*Gateway).callByTemplate},

	{"GET /v1/leases", "service...", (*Gateway).listLeases},
	{"PUT /v1/leases/{lease}", "lease", (*Gateway).renewLease},
	{"DELETE /v1/leases/{lease}", "", (*Gateway).cancelLease},

	{"GET /v1/spaces", "", (*Gateway).listSpaces},
	{"DELETE /v1/spaces/{space}", "", (*Gateway).deleteSpace},
	{"GET /v1/spaces/{space}/tuples", "type where... limit", (*Gateway).listTuples},
	{"POST /v1/spaces/{space}/tuples", "lease BODY", (*Gateway).writeTuples},
	{"GET /v1/spaces/{space}/count", "type where...", (*Gateway).countTuples},
	{"GET /v1/spaces/{space}/watch", "type where...", (*Gateway).watchSpace},
	{"GET /v1/spaces/{space}/read", "type where... wait", (*Gateway).readTuple},
	{"POST /v1/spaces/{space}/take", "type where... wait", (*Gateway).takeTuple},
	{"POST /v1/spaces/{space}/claims", "type where... wait lease attempts", (*Gateway).claimTuple},
	{"POST /v1/spaces/{space}/claims/{lease}/ack", "BODY", (*Gateway).ackClaim},
	{"POST /v1/spaces/{space}/claims/{lease}/fail", "", (*Gateway).failClaim},
	{"GET /v1/spaces/{space}/registers/{register}", "", (*Gateway).getRegister},
	{"PUT /v1/spaces/{space}/registers/{register}", "version BODY", (*Gateway).putRegister},
	{"DELETE /v1/spaces/{space}/registers/{register}", "", (*Gateway).clearRegister},
	{"GET /v1/locks/{lock}", "", (*Gateway).lockHolder},
	{"POST /v1/locks/{lock}", "wait lease as", (*Gateway).acquireLock},
	{"GET /v1/transactions", "", (*Gateway).listTransactions},
	{"POST /v1/transactions", "BODY", (*Gateway).transact},

	{"GET /v1/subjects", "", (*Gateway).busStats},
	{"POST /v1/subjects", "BODY", (*Gateway).publishAll},
	{"GET /v1/subjects/{subject}", "", (*Gateway).subscribe},
	{"POST /v1/subjects/{subject}", "reply BODY", (*Gateway).publishOne},
	{"POST /v1/subjects/{subject}/request", "timeout BODY", (*Gateway).request},

	{"GET /v1/mailboxes", "", (*Gateway).listMailboxes},
	{"GET /v1/mailboxes/{mailbox}", "", (*Gateway).getMailbox},
	{"PUT /v1/mailboxes/{mailbox}", "lease capacity", (*Gateway).putMailbox},
	{"DELETE /v1/mailboxes/{mailbox}", "", (*Gateway).deleteMailbox},
	{"POST /v1/mailboxes/{mailbox}/messages", "BODY", (*Gateway).sendMessages},
	{"POST /v1/mailboxes/{mailbox}/claims", "wait lease", (*Gateway).receiveMessage},
	{"POST /v1/mailboxes/{mailbox}/claims/{lease}/ack", "", (*Gateway).ackMessage},
	{"PUT /v1/mailboxes/{mailbox}/subscriptions/{subscription}", "BODY", (*Gateway).putSubscription},
	{"DELETE /v1/mailboxes/{mailbox}/subscriptions/{subscription}", "", (*Gateway).deleteSubscription},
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
	names, takesBody := strings.CutSuffix(route.params, "BODY")
	params := strings.Fields(names)
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if public {
			return route.handle(g, &exchange{w: w, r: r})
		}
		if err := g.checkToken(r); err != nil {
			return err
		}
		account := &bodyAccount{budget: &g.bodies}
		defer account.release()
		x, err := newExchange(w, r, account, params, takesBody)
		if err != nil {
			return err
		}
		return route.handle(g, x)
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
