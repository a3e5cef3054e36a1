package cli

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/djinn/djinn/server"
)

// ballast is never touched, so it takes no memory. It only makes a small heap look larger.
var ballast []byte

func init() { serveStarted = append(serveStarted, paceCollector) }

// paceCollector suits a server better than Go's default, which collects a small
// heap hundreds of times a second and lets a large one double.
func paceCollector(context.Context, *app, *server.Server) error {
	if os.Getenv("GOGC") == "" && ballast == nil {
		ballast = make([]byte, 32<<20)
		debug.SetGCPercent(40)
	}
	return nil
}
