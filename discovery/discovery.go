// Package discovery finds lookup services, called registrars, and keeps a
// connection to each. A registrar makes itself known with [Announce]. A [Finder]
// hears of it by multicast DNS, or is given its address as a locator.
package discovery

import (
	"cmp"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/discovery/wire"
)

const (
	// DefaultGroup is the group of whoever names none.
	DefaultGroup = "public"
	// AllGroups makes a Finder accept every registrar.
	AllGroups = "*"
	// DefaultPort is the TCP port of a locator that names none.
	DefaultPort = 7160
)

// ErrNoRegistrar means that no registrar was in reach.
var ErrNoRegistrar = fault.New("no-registrar", "no registrar in reach")

// A registrar's groups must fit one packet.
const maxGroups = 16

// cleanGroups trims, sorts and checks names, and drops repeats. The empty name is DefaultGroup.
func cleanGroups(names []string) ([]string, error) {
	groups := make([]string, len(names))
	for i, name := range names {
		name = cmp.Or(strings.TrimSpace(name), DefaultGroup)
		if err := wire.CheckGroup(name); err != nil {
			return nil, err
		}
		groups[i] = name
	}
	slices.Sort(groups)
	return slices.Compact(groups), nil
}

func orDefaultGroup(groups []string) []string {
	if len(groups) == 0 {
		return []string{DefaultGroup}
	}
	return groups
}

// shares reports whether a registrar in the offered groups is in a wanted one.
func shares(wanted, offered []string) bool {
	return slices.ContainsFunc(wanted, func(group string) bool {
		return group == AllGroups || slices.Contains(offered, group)
	})
}
