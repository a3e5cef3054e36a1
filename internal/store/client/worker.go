package client

import (
	"context"
	"os"
	"strconv"

	"github.com/djinn/djinn/internal/base/network"
)

func processName(ctx context.Context) string {
	return strconv.Itoa(os.Getpid()) + "@" + network.From(ctx).Hostname()
}

// Worker names this process, as PID@HOST, in claims whose caller gives no name.
func (c *Client) Worker() string { return c.pool.worker }
