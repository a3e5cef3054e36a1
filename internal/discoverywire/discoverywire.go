// Package discoverywire holds the names by which registrars are found and asked who they are.
package discoverywire

import "strconv"

const (
	// ServiceType is the DNS-SD type under which registrars announce themselves.
	ServiceType = "_djinn._tcp"

	// The unicast protocol is two methods of a well-known service. Describe
	// answers at once. Next takes a version, and answers when it has been replaced.
	Service  = "discovery"
	Describe = "Describe"
	Next     = "Next"
)

// GroupKey is the TXT key of a registrar's group i, counted from 0.
func GroupKey(i int) string { return "g" + strconv.Itoa(i+1) }
