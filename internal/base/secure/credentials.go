// Package secure turns a key file into mutual TLS, sealed datagrams and access
// checks. Credentials ride in a context. Without them a group is open, and
// everything here passes through.
package secure

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/fault"
)

// Files names where credentials come from.
type Files struct {
	// Key holds either a group's shared keys, or one identity from a site CA.
	Key string
	// ACL limits what identities may do here. It is optional, and needs a site CA.
	ACL string
}

// Credentials are what this process proves, and what it accepts from others.
// A nil *Credentials is an open group. They are safe for concurrent use.
type Credentials struct {
	files     Files
	logger    *slog.Logger
	denials   *denialLog // by the ACL
	refusals  *denialLog // of strangers, who must not be able to crowd out the denials
	reloading sync.Mutex
	follower  follower
	current   atomic.Pointer[material]
}

// material is one reading of the files. It never changes.
type material struct {
	certificate tls.Certificate
	keys        []*groupKey    // with shared keys; the first is used
	authorities *x509.CertPool // with a site CA
	self        Identity
	acl         *acl
}

// Load reads the files. With none named it returns nil, an open group.
func Load(files Files, logger *slog.Logger) (*Credentials, error) {
	if files == (Files{}) {
		return nil, nil
	}
	c := newCredentials(logger)
	c.files = files
	if err := c.Reload(); err != nil {
		return nil, err
	}
	return c, nil
}

// Check reports what [Load] would refuse. It skips a pipe, which can be read only once.
func (f Files) Check() error {
	if info, err := os.Stat(f.Key); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return nil
	}
	_, err := Load(f, slog.New(slog.DiscardHandler))
	return err
}

// FromKey returns credentials that use and accept one key, and log nothing.
func FromKey(key Key) *Credentials {
	c := newCredentials(slog.New(slog.DiscardHandler))
	c.current.Store(sharedMaterial([]Key{key}))
	return c
}

func newCredentials(logger *slog.Logger) *Credentials {
	logger = cmp.Or(logger, slog.Default())
	return &Credentials{logger: logger, denials: newDenialLog(logger), refusals: newDenialLog(logger)}
}

// Reload reads the files again at once, without waiting for a change to be
// noticed. After an error the earlier contents stay in force.
func (c *Credentials) Reload() error {
	if c == nil {
		return nil
	}
	c.reloading.Lock()
	defer c.reloading.Unlock()
	return c.reload()
}

func (c *Credentials) reload() error {
	c.follower.loaded = c.files.stamp()
	m, err := c.read()
	if err != nil {
		return fault.Invalidf("%w", err)
	}
	if old := c.current.Load(); old != nil && old.isSite() != m.isSite() {
		return fault.Invalidf("key file %s: a change between shared keys and a site CA needs a restart", c.files.Key)
	}
	if old := c.current.Swap(m); old != nil && old.acl != nil {
		close(old.acl.replaced)
	}
	return nil
}

func (c *Credentials) read() (*material, error) {
	if c.files.Key == "" {
		return nil, fmt.Errorf("ACL file %s needs an identity from a site CA (--key-file)", c.files.ACL)
	}
	text, err := readText(c.files.Key)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	m, err := parseKeyFile(text)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", c.files.Key, err)
	}
	if isExposed(c.files.Key) {
		c.logger.Warn("other users can read the key file; use chmod 600", "file", c.files.Key)
	}
	if c.files.ACL == "" {
		return m, nil
	}
	if !m.isSite() {
		return nil, fmt.Errorf("ACL file %s needs an identity from a site CA, but %s holds a shared key, which names nobody",
			c.files.ACL, c.files.Key)
	}
	if text, err = readText(c.files.ACL); err != nil {
		return nil, fmt.Errorf("ACL file: %w", err)
	}
	if m.acl, err = parseACL(text); err != nil {
		return nil, fmt.Errorf("ACL file %s: %w", c.files.ACL, err)
	}
	return m, nil
}

func (m *material) isSite() bool { return m.authorities != nil }

// Self is this process's identity. It is zero in an open group.
func (c *Credentials) Self() Identity {
	if c == nil {
		return Identity{}
	}
	return c.current.Load().self
}

// HasACL reports whether [Allow] can refuse anything, so that filtering may be skipped if not.
func (c *Credentials) HasACL() bool { return c != nil && c.current.Load().acl != nil }

type credentialsKey struct{}

// With returns a context under which everything uses c.
func With(ctx context.Context, c *Credentials) context.Context {
	return context.WithValue(ctx, credentialsKey{}, c)
}

// From returns the context's credentials, or nil for an open group.
func From(ctx context.Context) *Credentials {
	c, _ := ctx.Value(credentialsKey{}).(*Credentials)
	return c
}

// Copy returns to with the credentials of from.
func Copy(to, from context.Context) context.Context { return With(to, From(from)) }
