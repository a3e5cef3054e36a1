// Package wire holds the names by which registrars are found and asked who they are.
package wire

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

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

const maxGroupLength = 63

// CheckGroup says why name cannot be announced as a group.
func CheckGroup(name string) error {
	if len(name) > maxGroupLength {
		return fault.Limit("group name length", len(name), maxGroupLength)
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, ",") {
		return fault.Invalidf("group name %q must be text without commas or control characters", name)
	}
	return nil
}

// QuoteGroups names groups in a message.
func QuoteGroups(groups []string) string {
	switch len(groups) {
	case 0:
		return "no group"
	case 1:
		return fmt.Sprintf("group %q", groups[0])
	}
	return fmt.Sprintf("groups %q", groups)
}
