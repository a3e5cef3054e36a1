package registrar

import (
	"net/netip"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/lease"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

const (
	// suspectSilence is more than a live caller leaves between heartbeats.
	suspectSilence = 2 * time.Second
	// maxOverdue is the longest that outages keep a lease past its term.
	maxOverdue = lease.MaxGrace + catalog.WarmUp
)

// An outage is the latest time during which a registrar heard no other machine,
// having heard some just before. Callers that hang up cause none. It does no I/O.
type outage struct {
	began, ended time.Duration
	ongoing      bool
	// ours says that the fault is likelier the registrar's than its callers': it
	// lost its own carrier or address, or several machines fell silent together.
	ours bool
	// costly says that items from other machines expired during it.
	costly bool
}

// observe takes in how the callers fare, and reports whether that ends a costly
// outage. Ifaces is nil if it is not known.
func (o *outage) observe(callers []network.Caller, ifaces []network.Interface, now time.Duration) (recovered bool) {
	silent, unplugged := map[netip.Addr]bool{}, false
	for _, c := range callers {
		cut := ifaces != nil && !slices.ContainsFunc(ifaces, func(i network.Interface) bool { return i.Carries(c.To) })
		if !cut && c.Silence < suspectSilence {
			if recovered = o.ongoing && o.costly; o.ongoing {
				o.ongoing, o.ended = false, now
			}
			return recovered
		}
		silent[c.From], unplugged = true, unplugged || cut
	}
	if len(silent) > 0 && !o.ongoing {
		*o = outage{began: now, ongoing: true}
	}
	o.ours = o.ours || unplugged || len(silent) > 1
	return false
}

// excuse returns how much longer to keep a lease that was last renewed at
// renewed, and whose term ran out at due. Zero or less means that it ends.
func (o *outage) excuse(renewed, due, now time.Duration) time.Duration {
	switch {
	case !o.ours || renewed > o.began:
		return 0
	case o.ongoing:
		return min(due+lease.MaxGrace-now, time.Second)
	default:
		return min(o.ended+catalog.WarmUp, due+maxOverdue) - now
	}
}
