package httpapi

import (
	"context"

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
	infos := make([]ServerInfo, len(registrars))
	for i, r := range registrars {
		infos[i] = ServerInfo{ID: r.ID, Host: r.Host, Groups: r.Groups, Addr: r.Addr}
	}
	return x.reply(infos)
}

func (g *Gateway) clusterStatus(x *exchange) error {
	return answer(x, 0, func(ctx context.Context) ([]admin.Status, error) {
		stores, err := admin.All(ctx, g.node.Client)
		return array(stores), err
	})
}
