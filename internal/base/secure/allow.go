package secure

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Caller is the peer that a method runs for. A nil *Caller is this process
// itself or a member of an open group, and may do anything.
type Caller struct {
	Identity
	addr        net.Addr
	credentials *Credentials
}

type callerKey struct{}

// WithCaller returns a context in which [Allow] judges the other end of conn,
// a connection that [Server] returned.
func WithCaller(ctx context.Context, conn net.Conn) context.Context {
	var caller *Caller
	if c, ok := conn.(*Conn); ok {
		caller = &Caller{Identity: c.peer, addr: c.RemoteAddr(), credentials: c.credentials}
	}
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the caller of the method that was given ctx. It may be
// kept, and follows reloads of the ACL.
func CallerFrom(ctx context.Context) *Caller {
	caller, _ := ctx.Value(callerKey{}).(*Caller)
	return caller
}

// Judge returns who as a Caller, for asking quietly what the ACL lets it do.
func (c *Credentials) Judge(who Identity) *Caller { return &Caller{Identity: who, credentials: c} }

// Limited reports whether an ACL applies to the caller. The answer never changes.
func (c *Caller) Limited() bool { return c != nil && !c.Server && c.credentials.HasACL() }

// May is the quiet form of [Allow], for filtering results.
func (c *Caller) May(action Action, name string) bool {
	return !c.Limited() || c.credentials.current.Load().acl.allows(c.Identity, action, name)
}

// Rules sums up what the caller may do by one action, for a stream that must start
// afresh when that changes. The channel closes when it may have. With no ACL both are zero.
func (c *Caller) Rules(action Action) (sum uint64, changed <-chan struct{}) {
	if !c.Limited() {
		return 0, nil
	}
	rules := c.credentials.current.Load().acl
	hash := sha256.Sum256([]byte(strings.Join(rules.grants(c.Name, action), "\n")))
	return binary.BigEndian.Uint64(hash[:]), rules.replaced
}

// Allow checks the ACL, inside a remote method. A denial is logged, and matches
// [fault.ErrDenied]. With no ACL it returns nil.
func Allow(ctx context.Context, action Action, name string) error {
	caller := CallerFrom(ctx)
	if caller.May(action, name) {
		return nil
	}
	caller.credentials.denials.log("who", caller.Name, "from", caller.addr, "action", action, "name", name[:min(len(name), 300)])
	return fault.Errorf(fault.ErrDenied, "denied: the ACL does not let %q %s %.300q", caller.Name, action, name)
}

// A denialLog keeps a flood of denials from filling the disk.
type denialLog struct {
	logger  *slog.Logger
	pace    *rate.Limiter
	skipped atomic.Int64
}

func newDenialLog(logger *slog.Logger) *denialLog {
	return &denialLog{logger: logger, pace: rate.NewLimiter(10, 100)}
}

func (d *denialLog) log(attributes ...any) {
	if !d.pace.Allow() {
		d.skipped.Add(1)
		return
	}
	if skipped := d.skipped.Swap(0); skipped > 0 {
		attributes = append(attributes, "earlier_denials_not_logged", skipped)
	}
	d.logger.Warn("denied", attributes...)
}
