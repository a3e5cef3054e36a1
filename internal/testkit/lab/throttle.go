//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
)

// Throttle limits what reaches h to a rate as tc writes it, such as "20mbit". Up to a
// second's worth waits in the switch. It returns a count of the bytes that h has received.
func (h *Host) Throttle(rate string) (received func() int64) {
	h.lab.t.Helper()
	iface := h.ifaces[0]
	h.lab.fabric.configure(fmt.Sprintf("qdisc replace dev %s root tbf rate %s burst 64kb latency 1s", iface.port, rate), "tc", "-batch", "-")
	return func() int64 {
		var links []struct {
			Stats64 struct{ RX struct{ Bytes int64 } }
		}
		if err := json.Unmarshal([]byte(h.Run("ip", "-json", "-stats", "link", "show", iface.name)), &links); err != nil {
			h.lab.t.Fatal(err)
		}
		return links[0].Stats64.RX.Bytes
	}
}
