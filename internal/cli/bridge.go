package cli

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/gateway/bonjour"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/server"
)

// bridgeWait is how long a server that imports a type is looked for. It can be
// short, since browsing directly also takes in the items of one that turns up later.
const bridgeWait = 150 * time.Millisecond

func init() {
	serveFlags = append(serveFlags, bridgeFlags)
	browseDirectly = directSource
}

func bridgeFlags(_ *app, flags *pflag.FlagSet, config *server.Config) func() error {
	flags.Var(&listValue{&config.Bridge.Import, bonjour.CheckImport}, "import", "make items of the Bonjour services of a `TYPE` such as _ipp._tcp, or of \"all\"; repeatable")
	flags.Var(&listValue{&config.Bridge.Export, bonjour.CheckExport}, "export", "publish the items of a `TYPE` to Bonjour, as _TYPE._tcp; repeatable")
	return nil
}

func directSource(ctx context.Context, a *app, node *djinn.Node, template lookup.Template) (itemSource, error) {
	if multicast := len(a.locators) == 0 || a.multicast; !multicast || !bonjour.CanBrowse(template) {
		return nil, nil
	}
	soon, cancel := context.WithTimeout(ctx, bridgeWait)
	defer cancel()
	if bonjour.Imported(soon, node.Client, template) {
		return nil, nil
	}
	if secure.From(node.Context(ctx)) != nil {
		note("browsing the LAN for %s; the key does not vouch for what Bonjour devices say", template.Types()[0])
	}
	return bonjour.Direct{Client: node.Client, Refused: func() {
		note("the group's server and this machine refuse each other, so only Bonjour devices are shown; 'djinn doctor' says why")
	}}, nil
}
