package resolver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/djinn/djinn/remote"
)

// defaultTransport allows for programs that have replaced [http.DefaultTransport] with a wrapper.
func defaultTransport() *http.Transport {
	if transport, ok := http.DefaultTransport.(*http.Transport); ok {
		return transport
	}
	return &http.Transport{Proxy: http.ProxyFromEnvironment}
}

// RoundTrip sends a request to the service that its URL names, by the item's "http" or
// "https" endpoints, or else its "tcp" ones. The Host header and the name that TLS checks
// stay as in the URL. A request goes to a second match only if the first could not be dialled.
func (r *Resolver) RoundTrip(request *http.Request) (*http.Response, error) {
	name := request.URL.Hostname()
	if !r.handles(name) {
		return r.config.Base.RoundTrip(request)
	}
	h, matches, err := r.resolve(request.Context(), name, request.URL.Scheme, "tcp")
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	var failures []error
	for i := range matches {
		response, err := r.transport(h, matches, i).RoundTrip(request)
		if !errors.Is(err, remote.ErrUnreachable) {
			return response, err
		}
		failures = append(failures, err)
		if i == len(matches)-1 {
			break
		}
		if request = rewound(request); request == nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}

// rewound returns a request that can be sent again, or nil if its body cannot.
func rewound(request *http.Request) *http.Request {
	if request.Body == nil || request.Body == http.NoBody {
		return request
	}
	if request.GetBody == nil {
		return nil
	}
	body, err := request.GetBody()
	if err != nil {
		return nil
	}
	again := request.Clone(request.Context())
	again.Body = body
	return again
}

// transport returns the connection pool of matches[i]. Each set of addresses has its own,
// so a connection to a service that has moved or gone is never used again.
func (r *Resolver) transport(h *host, matches [][]string, i int) *http.Transport {
	keyOf := func(addrs []string) string { return strings.Join(addrs, " ") }
	addrs := matches[i]
	h.mu.Lock()
	defer h.mu.Unlock()
	if transport := h.transports[keyOf(addrs)]; transport != nil {
		return transport
	}
	for key, old := range h.transports {
		if !slices.ContainsFunc(matches, func(addrs []string) bool { return keyOf(addrs) == key }) {
			old.CloseIdleConnections()
			delete(h.transports, key)
		}
	}
	transport := r.config.Base.Clone()
	transport.Proxy, transport.DialTLSContext = nil, nil
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return r.dial(ctx, addrs) }
	h.transports[keyOf(addrs)] = transport
	return transport
}
