package bonjour

import (
	"crypto/sha256"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/base/display"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/lookup/statedir"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

const (
	plainAttributes = "Attr"
	originType      = "Origin"
	originSource    = "dns-sd"
)

var importedItems = lookup.Where(originType + ".source=" + originSource)

// idOf gives every host the same ID for an instance, whatever its addresses and text.
func idOf(in dnssd.Instance) uuid.UUID {
	sum := sha256.Sum256([]byte(originSource + "\x00" + in.Type + "\x00" + foldASCII(in.Name)))
	return statedir.AsUUID([16]byte(sum[:]))
}

// foldASCII is DNS's rule for letter case, which leaves other bytes alone.
func foldASCII(text string) string {
	folded := []byte(text)
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

// itemOf describes an instance as an item. Gateway is nil when browsing directly.
func itemOf(in dnssd.Instance, gateway uuid.UUID) lookup.Item {
	item := lookup.Item{ID: idOf(in), Name: asText(in.Name), Endpoints: endpointsOf(in, gateway == uuid.Nil)}
	for _, subtype := range in.Subtypes {
		item.Types = append(item.Types, serviceType{in.Type, subtype}.String())
	}
	if item.Types == nil {
		item.Types = []string{in.Type}
	}
	if fields := fieldsOf(in.Text); len(fields) > 0 {
		item.Attributes = append(item.Attributes, tuple.Must(plainAttributes, fields))
	}
	origin := tuple.Fields{"source": originSource, "host": in.Host}
	if gateway != uuid.Nil {
		origin["bridge"] = gateway.String()
	}
	item.Attributes = append(item.Attributes, tuple.Must(originType, origin))
	return item
}

// gatewayOf returns the ID of the server that holds an imported item, as text.
func gatewayOf(item lookup.Item) string {
	value, _ := item.Field(originType + ".bridge")
	text, _ := value.Text()
	return text
}

// asText keeps UTF-8 as it is, and spells anything else with escapes.
func asText(raw string) string {
	if utf8.ValidString(raw) {
		return raw
	}
	return display.Text(raw)
}

// fieldsOf reads TXT strings as RFC 6763 §6.4 says: the first of a key counts, in any
// letter case, and a bare key is a flag.
func fieldsOf(texts []string) tuple.Fields {
	fields, seen := tuple.Fields{}, map[string]bool{"": true}
	for _, text := range texts {
		key, value, hasValue := strings.Cut(text, "=")
		if seen[foldASCII(key)] {
			continue
		}
		seen[foldASCII(key)] = true
		switch key = asText(key); {
		case !hasValue:
			fields[key] = true
		case utf8.ValidString(value):
			fields[key] = value
		default:
			fields[key] = []byte(value)
		}
	}
	return fields
}

// endpointsOf keeps zones only if asked to, since they name one host's interfaces.
func endpointsOf(in dnssd.Instance, zoned bool) (endpoints []lookup.Endpoint) {
	// Port 0 only holds a name or carries text. A local name with no address leads nowhere.
	if in.Port == 0 || len(in.Addrs) == 0 && (in.Host == "" || strings.HasSuffix(foldASCII(in.Host), ".local")) {
		return nil
	}
	protocol := in.Type[len(in.Type)-len("tcp"):]
	in.Addrs = usable(in.Addrs, zoned)
	for _, addr := range in.HostPorts() {
		endpoints = append(endpoints, lookup.Endpoint{Protocol: protocol, Addr: addr})
	}
	return endpoints
}

// usable keeps the addresses of the widest reach: routable ones, or else link-local
// ones, or else loopback.
func usable(addrs []netip.Addr, zoned bool) (kept []netip.Addr) {
	for _, inReach := range []func(netip.Addr) bool{netip.Addr.IsGlobalUnicast, netip.Addr.IsLinkLocalUnicast, netip.Addr.IsLoopback} {
		for _, addr := range addrs {
			if !zoned {
				addr = addr.WithZone("")
			}
			if inReach(addr) && len(kept) < dnssd.MaxAddrs && !slices.Contains(kept, addr) {
				kept = append(kept, addr)
			}
		}
		if kept != nil {
			break
		}
	}
	return kept
}
