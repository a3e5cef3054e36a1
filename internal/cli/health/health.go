// Package health checks a service from beside it.
package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/wake"
)

const (
	// DefaultInterval is the pause between checks.
	DefaultInterval = time.Second
	// DefaultTimeout bounds one check.
	DefaultTimeout = 2 * time.Second
	// failuresToFall is how many checks in a row must fail before a service counts as down.
	failuresToFall = 2
)

// A Check returns nil if the service is well, and otherwise says why not.
type Check func(context.Context) error

// All passes when every one of checks does. They run at once, and its error names each that failed.
func All(checks []Check) Check {
	return func(ctx context.Context) (failures error) {
		errs := make([]error, len(checks))
		var running sync.WaitGroup
		for i, check := range checks {
			running.Go(func() { errs[i] = check(ctx) })
		}
		running.Wait()
		for _, err := range errs {
			if failures == nil {
				failures = err
			} else if err != nil {
				failures = fmt.Errorf("%w; %w", failures, err)
			}
		}
		return failures
	}
}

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

// Refusing returns those of the "host:port" addresses that accept no connection.
func Refusing(ctx context.Context, addrs []string) (refusing []string) {
	errs := make([]error, len(addrs))
	var dialling sync.WaitGroup
	for i := range addrs {
		dialling.Go(func() { errs[i] = TCP(func() []string { return addrs[i : i+1] }).once(ctx, DefaultTimeout) })
	}
	dialling.Wait()
	for i, err := range errs {
		if err != nil {
			refusing = append(refusing, addrs[i])
		}
	}
	return refusing
}

// Trust says which certificates an HTTPS check accepts. The zero value means the system's authorities.
type Trust struct {
	// CAFile holds the certificates to trust in their place, in PEM. Each check reads it, so it can be renewed.
	CAFile string
	// Insecure accepts any certificate.
	Insecure bool
}

// Config reads CAFile, if there is one.
func (t Trust) Config() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: t.Insecure}
	if t.CAFile == "" {
		return config, nil
	}
	data, err := os.ReadFile(t.CAFile)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil || !config.RootCAs.AppendCertsFromPEM(data) {
		return nil, fault.Invalidf("%s holds no PEM certificate", t.CAFile)
	}
	return config, nil
}

// HTTP passes when a GET of target has a status below 400. It follows no redirect and uses no proxy.
func HTTP(target string, trust Trust) (Check, error) {
	if u, err := url.Parse(target); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fault.Invalidf("%q is not an http:// or https:// URL", target)
	}
	return func(ctx context.Context) error {
		config, err := trust.Config()
		if err != nil {
			return err
		}
		transport := &http.Transport{
			DisableKeepAlives: true, TLSClientConfig: config,
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
				return network.From(ctx).Dial(ctx, addr)
			},
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		if err != nil {
			return err
		}
		response, err := (&http.Client{Transport: transport, CheckRedirect: noRedirect}).Do(request)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted && trust.CAFile == "" {
			return fmt.Errorf("%w; give --check-ca FILE to trust it", err)
		} else if err != nil {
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
func (c Check) Changes(ctx context.Context, interval, timeout time.Duration) iter.Seq[error] {
	return func(yield func(error) bool) {
		well, failures := false, 0
		for first := true; ; first = false {
			err := c.once(ctx, timeout)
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

func (c Check) once(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c(ctx)
}
