package wire

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/discovery/dnssd"
)

// PeerType is the DNS-SD type of nodes that answer for their own items. It is not
// ServiceType, and a peer offers no Service, so no release takes one for a registrar.
const PeerType = "_djinn-peer._tcp"

// PeerSubtype is the DNS-SD subtype of the peers that may hold a service type. It is
// shared with the type's supertypes and subtypes, and is a hash so that any type fits.
func PeerSubtype(serviceType string) string {
	root, _, _ := strings.Cut(serviceType, "/")
	sum := sha256.Sum256([]byte(root))
	return fmt.Sprintf("_t%x", sum[:3])
}

// OutlookOf takes a *discovery.Finder. That package sets it, since a method would be part of its public API.
var OutlookOf func(finder any) Outlook

// An Outlook is how a Finder's search for registrars stands, and what peer lookup shares with it.
type Outlook struct {
	// InReach says that some registrar is connected, and is not in doubt.
	InReach bool
	// LostAt is when the last registrar was lost, or zero if that has never happened.
	LostAt time.Time
	// TryingUntil is how long first attempts to connect hold off peer lookup. It is zero if none is under way.
	TryingUntil time.Time
	// Denied says that a wanted registrar and this host refused each other.
	Denied bool
	// Unreached are the locators at which no registrar answers.
	Unreached []string
	// Groups are those that multicast looks for.
	Groups []string
	// Endpoint is nil while multicast is off.
	Endpoint *dnssd.Endpoint
	// Route lists the addresses at which to dial an instance, best first.
	Route func(dnssd.Instance) []string
	// Changed closes when any of this may have changed.
	Changed <-chan struct{}
}
