package dnssd

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/fault"
)

const (
	// The lifetimes of records that do and do not name a host (RFC 6762 §10).
	hostTTL  = 120 * time.Second
	otherTTL = 75 * time.Minute

	// MaxText bounds an instance's TXT strings, with a length byte for each,
	// so that its probe fits one Ethernet packet.
	MaxText = 1200
	// MaxTextString bounds one TXT string.
	MaxTextString = 255
	// MaxName bounds an instance's name, and a subtype, in bytes.
	MaxName = maxLabel
	// MaxAddrs and MaxSubtypes bound those of one instance.
	MaxAddrs    = 32
	MaxSubtypes = 32
)

// An Instance is one DNS-SD service instance. Its strings are raw bytes, never
// escaped: those that come from the network need quoting before they are shown.
type Instance struct {
	// Name is one label of up to 63 bytes. Dots and spaces are part of it.
	// A browser joins with dots the labels of a device that sends several.
	Name string
	// Type is a service type, such as "_ipp._tcp".
	Type string
	// Subtypes are labels, such as "_color". A browser gives only the one it asked for.
	Subtypes []string
	Port     uint16
	// Text holds the TXT strings: "key=value", or a bare key.
	Text []string

	// Host and Addrs say where the service runs. To publish one on this host,
	// leave both empty: each link is then told its own interface's addresses.
	// Host alone points at a name that someone else answers for. Each link is told those
	// of Addrs that work there, under a new name that starts like Host.
	Host  string
	Addrs []netip.Addr

	// Unique promises that Name holds enough random bits to be nobody else's.
	// The instance is then published without probing, and its records last two minutes.
	Unique bool
	// Mark is one of the strings in Text, and names the service beyond doubt. A host that
	// publishes the same Name with it speaks for the same service, and is no rival.
	Mark string
}

// Value returns the value of the first TXT string with key, in any letter case.
func (in Instance) Value(key string) (value string, ok bool) {
	for _, text := range in.Text {
		if k, v, _ := strings.Cut(text, "="); strings.EqualFold(k, key) {
			return v, true
		}
	}
	return "", false
}

// HostPorts lists each address with the port, or else the host's name with it.
func (in Instance) HostPorts() []string {
	if len(in.Addrs) == 0 {
		return []string{net.JoinHostPort(in.Host, strconv.Itoa(int(in.Port)))}
	}
	addrs := make([]string, len(in.Addrs))
	for i, addr := range in.Addrs {
		addrs[i] = netip.AddrPortFrom(addr, in.Port).String()
	}
	return addrs
}

func (in Instance) equal(other Instance) bool {
	return in.Name == other.Name && in.Type == other.Type && in.Port == other.Port && in.Host == other.Host &&
		slices.Equal(in.Text, other.Text) && slices.Equal(in.Addrs, other.Addrs) && slices.Equal(in.Subtypes, other.Subtypes)
}

// checked returns a copy that is fit to publish.
func (in Instance) checked() (Instance, error) {
	serviceType, subtype, err := ParseType(in.Type)
	if err != nil {
		return in, err
	}
	in.Type, in.Subtypes, in.Text = serviceType, slices.Clone(in.Subtypes), slices.Clone(in.Text)
	if subtype != "" {
		in.Subtypes = append(in.Subtypes, subtype)
	}
	for _, label := range append([]string{in.Name}, in.Subtypes...) {
		if label == "" {
			return in, fault.Invalidf("an instance of %s has an empty name or subtype", in.Type)
		}
		if len(label) > maxLabel {
			return in, fault.Limit("DNS-SD name length", len(label), maxLabel)
		}
	}
	size := 0
	for _, text := range in.Text {
		if len(text) > MaxTextString {
			return in, fault.Limit("TXT string length", len(text), MaxTextString)
		}
		size += 1 + len(text)
	}
	in.Host = strings.TrimSuffix(in.Host, ".")
	switch {
	case size > MaxText:
		return in, fault.Limit("TXT size", size, MaxText)
	case len(in.Addrs) > MaxAddrs:
		return in, fault.Limit("addresses per instance", len(in.Addrs), MaxAddrs)
	case len(in.Subtypes) > MaxSubtypes:
		return in, fault.Limit("subtypes per instance", len(in.Subtypes), MaxSubtypes)
	case in.Host != "" && wireName(in.Host+".") == nil:
		return in, fault.Invalidf("%q is not a host name", in.Host)
	}
	in.Addrs = slices.Clone(in.Addrs)
	for i, addr := range in.Addrs {
		in.Addrs[i] = addr.Unmap().WithZone("")
	}
	collect.Sort(in.Addrs, netip.Addr.Compare)
	in.Addrs = slices.Compact(in.Addrs)
	return in, nil
}
