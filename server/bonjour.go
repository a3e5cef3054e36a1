package server

import (
	"context"

	"github.com/djinn/djinn/internal/gateway/bonjour"
)

// BridgeConfig connects the server's groups to DNS-SD (Bonjour, Avahi) on its
// interfaces. The zero value carries nothing either way.
type BridgeConfig struct {
	// Import holds the DNS-SD types whose instances become items, such as "_ipp._tcp", or "all".
	Import []string
	// Export holds the service types whose items are published: "printer" as "_printer._tcp".
	// Anyone on the LAN can read them, even if the group has a key.
	Export []string
}

func (s *Server) startBonjour(ctx context.Context) error {
	config := s.config.Bridge
	if len(config.Import) == 0 && len(config.Export) == 0 {
		return nil
	}
	started, err := bonjour.Start(ctx, s.node.Client, s.id, bonjour.Config{Import: config.Import, Export: config.Export})
	if err != nil {
		return err
	}
	s.closeLater(started)
	s.logger.Info("bridging DNS-SD", "import", config.Import, "export", config.Export)
	_, err = s.offer(ctx, started.Item())
	return err
}
