// Package bonjour makes DNS-SD instances into items, and items into DNS-SD
// instances. It also browses for instances directly, where no server does.
// Users, and the items that they see, call a running gateway a bridge.
package bonjour

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	// All, as a type to import, stands for every type on the LAN.
	All = "all"

	itemType = "djinn.bridge"

	maxTypes   = 256
	maxImports = 4096
	maxExports = 1000

	// pace is the pause between rounds of work, so that a flood of changes costs no more than a few.
	pace = 100 * time.Millisecond
)

// Config says what a gateway carries.
type Config struct {
	// Import holds DNS-SD types, or All. Export holds service types.
	Import, Export []string
}

func (c Config) parse() (imports []serviceType, exports []string, err error) {
	if n := max(len(c.Import), len(c.Export)); n > maxTypes {
		return nil, nil, fault.Limit("bridged types", n, maxTypes)
	}
	for _, text := range c.Import {
		t, bad := parseImport(text)
		if err = errors.Join(err, bad); !slices.Contains(imports, t) {
			imports = append(imports, t)
		}
	}
	for _, text := range c.Export {
		err = errors.Join(err, CheckExport(text))
	}
	return imports, slices.Compact(slices.Sorted(slices.Values(c.Export))), err
}

// A Gateway is one server's link between its groups and DNS-SD.
type Gateway struct {
	imports  []serviceType
	exports  []string
	endpoint *dnssd.Endpoint
	stop     context.CancelFunc
	tasks    sync.WaitGroup
}

// Start runs a gateway beside the registrar with the ID self, on the client's interfaces.
// It takes only values from ctx.
func Start(ctx context.Context, client *lookup.Client, self uuid.UUID, config Config) (_ *Gateway, err error) {
	g := &Gateway{}
	if g.imports, g.exports, err = config.parse(); err != nil {
		return nil, err
	}
	// With a cache of its own, a flood of imported names cannot crowd out discovery's.
	if g.endpoint, err = dnssd.Open(ctx, dnssd.Config{Interfaces: client.Interfaces(), Logger: client.Logger()}); err != nil {
		return nil, err
	}
	ctx, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	run := func(what string, work func() error) {
		g.tasks.Go(func() {
			if err := work(); ctx.Err() == nil {
				client.Logger().Error("the DNS-SD bridge has stopped", "work", what, "error", err)
			}
		})
	}
	if len(g.imports) > 0 {
		run("import", func() error { return runImports(ctx, client, g.endpoint, self, g.imports) })
	}
	if len(g.exports) > 0 {
		run("export", func() error { return runExports(ctx, client, g.endpoint, g.exports) })
	}
	return g, nil
}

// Item describes the gateway, for its server to register. [Imported] looks for it.
func (g *Gateway) Item() lookup.Item {
	fields := tuple.Fields{}
	var imports []string
	for _, t := range g.imports {
		imports = append(imports, t.String())
	}
	if imports != nil {
		fields["imports"] = imports
	}
	if len(g.exports) > 0 {
		fields["exports"] = g.exports
	}
	return lookup.Item{Types: []string{itemType}, Attributes: []tuple.Tuple{tuple.Must("Bridge", fields)}}
}

// Close says goodbye for what was exported. What was imported is left to its
// leases, so that another gateway, or this one restarted, takes over with no gap.
func (g *Gateway) Close() error {
	g.stop()
	g.tasks.Wait()
	g.endpoint.Close()
	return nil
}

// A warner logs at most once a minute, since the LAN decides how often there is cause.
type warner struct {
	logger *slog.Logger
	last   map[string]time.Time
}

func newWarner(logger *slog.Logger) warner { return warner{logger, map[string]time.Time{}} }

func (w warner) warn(message string, args ...any) {
	if last, ok := w.last[message]; !ok || time.Since(last) >= time.Minute {
		w.last[message] = time.Now()
		w.logger.Warn(message, args...)
	}
}
