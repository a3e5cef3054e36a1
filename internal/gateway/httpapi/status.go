package httpapi

import (
	"context"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/gateway/shape"
	"github.com/djinn/djinn/internal/store/admin"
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

func (g *Gateway) listRegistrars(x *exchange) error {
	registrars, _ := g.node.Finder().Current()
	return x.reply(collect.Map(registrars, shape.ServerOf))
}

func (g *Gateway) clusterStatus(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) ([]admin.Status, error) { return admin.All(ctx, g.node.Client) })
}
