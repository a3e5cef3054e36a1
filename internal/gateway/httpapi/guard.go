package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
)

// checkHost refuses a request that was meant for another name, which is how a
// web page reaches a private address: by pointing its own name at it.
func (g *Gateway) checkHost(r *http.Request) error {
	name := hostName(r.Host)
	if isLoopbackName(name) || g.isNamed(name) {
		return nil
	}
	if addr, err := netip.ParseAddr(name); err == nil {
		addr = addr.WithZone("").Unmap()
		if addr.IsUnspecified() && isLocal(r) || addr == localAddr(r) {
			return nil
		}
	}
	return fault.Errorf(fault.ErrDenied, "the Host %q is not this server's; to accept it, start the server with --http-host", name)
}

// checkOrigin refuses a request that a page of another site made.
func (g *Gateway) checkOrigin(r *http.Request) error {
	origin := r.Header.Get("Origin")
	if origin == "" {
		site := r.Header.Get("Sec-Fetch-Site")
		followsLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
		if (site == "cross-site" || site == "same-site") && !followsLink {
			return fault.Errorf(fault.ErrDenied, "requests from the pages of other sites are refused")
		}
		return nil
	}
	if u, err := url.Parse(origin); err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host) {
		return nil
	}
	// Behind a proxy that rewrites Host, the browser's own word shows that the page is ours.
	if u, err := url.Parse(origin); err == nil && g.isNamed(hostName(u.Host)) && r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return nil
	}
	return fault.Errorf(fault.ErrDenied, "the Origin %q is not this server's", origin)
}

func (g *Gateway) checkToken(r *http.Request) error {
	if len(g.config.Tokens) == 0 {
		if g.config.NeedToken {
			return fault.Errorf(errToken, "this server has a key, so HTTP needs a token: make one with `djinn token new -o FILE`, and start the server with --http-token-file FILE")
		}
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return fault.Errorf(errToken, "this server needs a token: send the header `Authorization: Bearer TOKEN`")
	}
	if !g.config.Tokens.accept(strings.TrimSpace(token)) {
		g.denials.Do(func() { g.config.Logger.Warn("HTTP request with a wrong token", "from", r.RemoteAddr) })
		return fault.Errorf(errToken, "the token is not one of this server's")
	}
	return nil
}

func (g *Gateway) isNamed(name string) bool {
	return name != "" && slices.ContainsFunc(g.config.Hosts, func(host string) bool { return hostName(host) == name })
}

// CheckHost reports why name cannot be one of Config.Hosts.
func CheckHost(name string) error {
	if u, err := url.Parse("//" + name); err != nil || u.Host != name || u.Hostname() == "" || strings.Contains(name, "*") {
		return fault.Invalidf("%q is not a host name such as djinn.example.org", name)
	}
	return nil
}

func isLoopbackName(name string) bool {
	addr, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && addr.IsLoopback()
}

// hostName drops the port, brackets, letter case and final dot of a Host header.
func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// localAddr is the address at which the request arrived.
func localAddr(r *http.Request) netip.Addr {
	addr, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if !ok {
		return netip.Addr{}
	}
	return addrOf(addr.String())
}

// isLocal reports whether the caller is on this machine.
func isLocal(r *http.Request) bool {
	from := addrOf(r.RemoteAddr)
	return from.IsLoopback() || from == localAddr(r)
}

func addrOf(hostPort string) netip.Addr {
	addr, _ := netip.ParseAddrPort(hostPort) // A host name gives the zero Addr.
	return addr.Addr().WithZone("").Unmap()
}
