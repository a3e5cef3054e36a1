//go:build lab

package lab

import (
	"github.com/djinn/djinn/internal/base/network"
)

// StackLike returns the host's network, with sockets opened the way that they are on system, a GOOS.
func (h *Host) StackLike(system string) network.Stack { return stack{h, network.Like(system)} }
