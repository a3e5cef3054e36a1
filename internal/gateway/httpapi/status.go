package httpapi

import (
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/lookup"
)

// health passes while the gateway's node has a registrar to ask.
func (g *Gateway) health(x *exchange) error {
	if registrars, _ := g.node.Finder().Current(); len(registrars) == 0 {
		return lookup.ErrNoRegistrar
	}
	return x.reply(map[string]string{"status": "ok"})
}

func (g *Gateway) serverInfo(x *exchange) error {
	return x.reply(g.config.Server)
}

func (g *Gateway) listLeases(x *exchange) error {
	if x.request.Params.Get("service") == "" {
		return fault.Invalidf("this route needs the parameter service=")
	}
	var leases []shape.ServiceLease
	for _, text := range x.request.Params["service"] {
		id, err := api.ParseServiceID(text)
		if err != nil {
			return err
		}
		if term, remaining, ok := g.config.Registrar.Lease(id); ok {
			leases = append(leases, shape.ServiceLease{Service: id, Term: shape.Seconds(term), Remaining: shape.Seconds(remaining)})
		}
	}
	return x.reply(leases)
}
