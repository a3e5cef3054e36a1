package dnssd

import (
	"fmt"
	"strings"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
)

// Inside the package a name is in zone-file form, escaped as the packet reader
// escapes it. That form is ASCII, so fold gives DNS's case rule exactly.

const (
	localSuffix = ".local."
	typesName   = "_services._dns-sd._udp" + localSuffix
	maxLabel    = 63
	maxName     = 255
)

func fold(name string) string { return strings.ToLower(name) }

// escape spells any bytes as one label.
func escape(label string) string {
	var out strings.Builder
	for _, b := range []byte(label) {
		switch {
		case strings.IndexByte(`. '@;()"\`, b) >= 0:
			out.WriteByte('\\')
			out.WriteByte(b)
		case b < ' ' || b > '~':
			fmt.Fprintf(&out, `\%03d`, b)
		default:
			out.WriteByte(b)
		}
	}
	return out.String()
}

// wireName is name as it is sent, uncompressed, or nothing if it is not a name.
func wireName(name string) []byte {
	buf := make([]byte, maxName+1)
	n, err := dns.PackDomainName(name, buf, 0, nil, false)
	if err != nil {
		return nil
	}
	return buf[:n]
}

// firstLabel returns the unescaped bytes of name's first label.
func firstLabel(name string) string {
	wire := wireName(name)
	if len(wire) == 0 {
		return ""
	}
	return string(wire[1 : 1+wire[0]])
}

// parent returns name without its first label, and "" for a top-level name.
func parent(name string) string {
	next, last := dns.NextLabel(name, 0)
	if last {
		return ""
	}
	return name[next:]
}

// typeLabels is the number of labels in a name such as "_ipp._tcp.local.".
const typeLabels = 3

// typeOf returns the service type in an instance's folded name, or "" if it is not local.
func typeOf(name string) string {
	at, whole := dns.PrevLabel(name, typeLabels)
	if serviceType, local := strings.CutSuffix(name[at:], localSuffix); local && !whole && at > 0 {
		return serviceType
	}
	return ""
}

// instanceName returns the unescaped bytes before the type in an instance's name. They
// should be one label, but many devices send each dot in a name as a break between two.
// A name with no type, such as "esp32.local.", loses only its last label.
func instanceName(name string) string {
	var labels []string
	for wire := wireName(name); len(wire) > 1; wire = wire[1+wire[0]:] {
		labels = append(labels, string(wire[1:1+wire[0]]))
	}
	suffix := 1
	if n := len(labels); n >= typeLabels && strings.HasPrefix(labels[n-2], "_") {
		suffix = typeLabels
	}
	return strings.Join(labels[:max(0, len(labels)-suffix)], ".")
}

// Clip shortens text to at most n bytes without splitting a character.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "")
}

// Real devices break the 15-letter limit on service names, so any label passes.
var typePattern = lazy.Regexp(`(?i)^(?:(.+)\._sub\.)?(_[a-z0-9_+-]+\._(?:tcp|udp))(?:\.local)?\.?$`)

// ParseType splits "_ipp._tcp" or "_color._sub._ipp._tcp", with or without
// ".local.", into a lower-case service type and a subtype.
func ParseType(text string) (serviceType, subtype string, err error) {
	parts := typePattern().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || len(parts[1]) > maxLabel || strings.IndexByte(parts[2], '.') > maxLabel {
		return "", "", fault.Invalidf("%q is not a DNS-SD service type, such as _ipp._tcp", text)
	}
	return fold(parts[2]), parts[1], nil
}

func isTypeName(name string) bool {
	_, subtype, err := ParseType(name)
	return err == nil && subtype == "" && isLocal(name)
}

// browseName is the name whose PTR records list a type, or a subtype of it.
func browseName(serviceType, subtype string) string {
	if subtype == "" {
		return serviceType + localSuffix
	}
	return escape(subtype) + "._sub." + serviceType + localSuffix
}

var notInHostName = lazy.Regexp(`[^a-z0-9]+`)

// hostLabel makes a plain label of a host's name and a tag that sets it apart.
func hostLabel(host, tag string) string {
	host, _, _ = strings.Cut(host, ".")
	host = Clip(notInHostName().ReplaceAllString(fold(host), "-"), maxLabel-len(tag)-1)
	return strings.TrimLeft(host+"-"+tag, "-")
}
