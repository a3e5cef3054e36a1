package discovery

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/lazy"
)

var hostNamePattern = lazy.Regexp(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]*[a-z_-][a-z0-9_-]*\.?$`)

// ParseLocator returns the "host:port" that a locator names. A locator is HOST
// or HOST:PORT, optionally after "djinn://". An IPv6 address needs brackets
// only before a port.
func ParseLocator(s string) (hostPort string, err error) {
	invalid := func(why string) (string, error) {
		return "", fault.Invalidf("bad address %q: %s; write HOST, HOST:PORT or [IPv6]:PORT", s, why)
	}
	rest := strings.TrimSpace(s)
	if scheme, after, ok := strings.Cut(rest, "://"); ok {
		if !strings.EqualFold(scheme, "djinn") {
			return invalid("the scheme is not djinn://")
		}
		rest = strings.Replace(strings.TrimSuffix(after, "/"), "%25", "%", 1)
	}
	if strings.ContainsAny(rest, "/?#@") {
		return invalid("it has a path, query or user")
	}
	host, port := rest, strconv.Itoa(DefaultPort)
	if strings.HasPrefix(rest, "[") && strings.HasSuffix(rest, "]") {
		host = rest[1 : len(rest)-1]
	} else if _, err := netip.ParseAddr(rest); err != nil && strings.Contains(rest, ":") {
		if host, port, err = net.SplitHostPort(rest); err != nil {
			return invalid("its colons or brackets are misplaced")
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return invalid("the port is not a number from 1 to 65535")
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		host = addr.Unmap().String()
	} else if host = strings.ToLower(host); host == "" {
		return invalid("it names no host")
	} else if !hostNamePattern().MatchString(host) {
		return invalid("the host is neither a name nor an IP address")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func parseLocators(texts []string) ([]string, error) {
	var locators []string
	for _, text := range texts {
		locator, err := ParseLocator(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(locators, locator) {
			locators = append(locators, locator)
		}
	}
	return locators, nil
}
