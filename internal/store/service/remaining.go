package service

import (
	"time"

	"github.com/djinn/djinn/internal/store/wire"
	"github.com/djinn/djinn/leasing"
)

// countDown brings leases up to date, since the machine knows only the time of the last entry.
func countDown(boxes []wire.MailboxInfo, unlogged time.Duration) {
	for i, box := range boxes {
		if box.Remaining > 0 && box.Remaining != leasing.Forever {
			boxes[i].Remaining = max(box.Remaining-unlogged, 1) // 0 would say that it has no lease.
		}
	}
}
