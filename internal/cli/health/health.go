// Package health checks a service from beside it.
package health

import (
	"context"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// DefaultInterval is the pause between checks.
	DefaultInterval = time.Second
	// timeout bounds one check.
	timeout = 2 * time.Second
	// failuresToFall is how many checks in a row must fail before a service counts as down.
	failuresToFall = 2
)

// A Check returns nil if the service is well, and otherwise says why not.
type Check func(context.Context) error

// TCP passes when one of the "host:port" addresses that addrs returns accepts a connection.
func TCP(addrs func() []string) Check {
	return func(ctx context.Context) error {
		conn, err := network.DialFirst(ctx, addrs())
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// HTTP passes when a GET of target has a status below 400. It follows no redirect and uses no proxy.
func HTTP(target string) (Check, error) {
	if u, err := url.Parse(target); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fault.Invalidf("%q is not an http:// or https:// URL", target)
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			return network.From(ctx).Dial(ctx, addr)
		},
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return err
		}
		response, err := (&http.Client{Transport: transport, CheckRedirect: noRedirect}).Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
		}
		return nil
	}, nil
}

func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Changes yields the result of the first check, and then each change between
// well (nil) and down, until ctx ends. One failure between passes is no change.
func (c Check) Changes(ctx context.Context, interval time.Duration) iter.Seq[error] {
	return func(yield func(error) bool) {
		well, failures := false, 0
		for first := true; ; first = false {
			err := c.once(ctx)
			if ctx.Err() != nil {
				return
			}
			if failures++; err == nil {
				failures = 0
			}
			if first || !well && err == nil || well && failures == failuresToFall {
				if well = err == nil; !yield(err) {
					return
				}
			}
			if wake.After(ctx, interval) != nil {
				return
			}
		}
	}
}

func (c Check) once(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c(ctx)
}
