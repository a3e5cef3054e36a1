package bonjour

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// An export is known by the TXT key that holds its item's ID. Its host name tells
// too, which covers the time in which a browser has its SRV record and not its text.
const (
	markKey      = "djinn-id"
	exportedHost = "djinn-item"
)

var errNoEndpoint = errors.New("it has no endpoint that this server can see")

func isExport(in dnssd.Instance) bool {
	_, marked := in.Value(markKey)
	return marked || strings.HasPrefix(in.Host, exportedHost+"-")
}

// exportedID returns the ID of the item that an instance stands for, if it is an export.
func exportedID(in dnssd.Instance) (uuid.UUID, bool) {
	text, _ := in.Value(markKey)
	id, err := uuid.Parse(text)
	return id, err == nil
}

// instanceOf describes an item of the service type exported as an instance.
// It also names the attributes that TXT cannot carry.
func instanceOf(item lookup.Item, exported string) (in dnssd.Instance, leftOut []string, err error) {
	in = dnssd.Instance{Name: labelOf(item), Mark: markKey + "=" + item.ID.String(), Subtypes: subtypesOf(item, exported)}
	endpoints := bestEndpoints(item)
	if len(endpoints) == 0 {
		return in, nil, errNoEndpoint
	}
	transport := "tcp"
	if endpoints[0].Protocol == "udp" {
		transport = "udp"
	}
	if in.Type, err = exportedType(exported, transport); err != nil {
		return in, nil, err
	}
	in.Host, in.Addrs, in.Port = locate(endpoints)
	in.Text, leftOut = textOf(item, in.Mark)
	return in, leftOut, nil
}

// labelOf fits an item's name to RFC 6763 §4.1.1, which forbids control characters.
func labelOf(item lookup.Item) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, item.Name)
	return dnssd.Clip(cmp.Or(name, item.ID.String()), dnssd.MaxName)
}

// withID tells namesakes apart, in the same way at every gateway.
func withID(label string, id uuid.UUID) string {
	text := id.String()
	suffix := " (" + text[:4] + text[len(text)-4:] + ")"
	return dnssd.Clip(label, dnssd.MaxName-len(suffix)) + suffix
}

func subtypesOf(item lookup.Item, exported string) (subtypes []string) {
	root, _, _ := strings.Cut(exported, "/")
	for _, name := range item.Types {
		if parts := strings.Split(name, "/"); parts[0] == root {
			for _, part := range parts[1:] {
				if label := underscored(part); len(label) <= dnssd.MaxName && !slices.Contains(subtypes, label) {
					subtypes = append(subtypes, label)
				}
			}
		}
	}
	return subtypes[:min(len(subtypes), dnssd.MaxSubtypes)]
}

// bestEndpoints keeps the endpoints of the most useful kind, since an instance has one
// port. Loopback is the last resort: gateways on other machines are never shown it.
func bestEndpoints(item lookup.Item) []lookup.Endpoint {
	endpoints := item.Endpoints
	for _, worse := range []func(lookup.Endpoint) bool{
		func(e lookup.Endpoint) bool { return e.Protocol == lookup.ProtocolDjinn },
		lookup.Endpoint.IsLoopback,
		func(e lookup.Endpoint) bool { return e.Protocol == "udp" },
	} {
		if better := slices.DeleteFunc(slices.Clone(endpoints), worse); len(better) > 0 {
			endpoints = better
		}
	}
	return endpoints
}

// locate gives the first endpoint's port, and the addresses that have it, or else its host name.
// The responder chooses among the addresses for each link.
func locate(endpoints []lookup.Endpoint) (host string, addrs []netip.Addr, port uint16) {
	host, portText, _ := net.SplitHostPort(endpoints[0].Addr) // A registrar has checked both.
	number, _ := strconv.ParseUint(portText, 10, 16)
	port = uint16(number)
	for _, e := range endpoints {
		if at, err := netip.ParseAddrPort(e.Addr); err == nil && at.Port() == port && !at.Addr().IsUnspecified() && len(addrs) < dnssd.MaxAddrs {
			addrs = append(addrs, at.Addr())
		}
	}
	if addrs == nil && endpoints[0].IsLoopback() {
		addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	if addrs != nil {
		host = exportedHost
	}
	return host, addrs, port
}

func textOf(item lookup.Item, mark string) (texts, leftOut []string) {
	room, seen := dnssd.MaxText-1-len(mark), map[string]bool{markKey: true}
	for _, attribute := range item.Attributes {
		for key, value := range attribute.Fields() {
			if attribute.Type() != plainAttributes {
				key = attribute.Type() + "." + key
			}
			text := key + "=" + spell(value)
			switch {
			case !isKey(key) || seen[foldASCII(key)] || len(text) > dnssd.MaxTextString || len(text) >= room:
				leftOut = append(leftOut, key)
				continue
			case key == "txtvers": // RFC 6763 §6.7 wants it first.
				texts = slices.Insert(texts, 0, text)
			default:
				texts = append(texts, text)
			}
			seen[foldASCII(key)], room = true, room-1-len(text)
		}
	}
	return append(texts, mark), leftOut
}

func isKey(key string) bool {
	return key != "" && !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' || r == '=' })
}

func spell(value tuple.Value) string {
	if raw, ok := value.Bytes(); ok {
		return string(raw)
	}
	if text, ok := value.Text(); ok {
		return text
	}
	return value.String()
}
