package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/subject"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// natsBacklog is how many messages from NATS may wait for the LAN. NATS cannot be told to pause.
	natsBacklog = 1 << 16
	natsTimeout = 2 * time.Second
)

// A natsSide is a router's connection to a NATS server.
type natsSide struct {
	router   uint64
	local    *lan
	imports  []string
	exports  []string
	conn     *nats.Conn
	logger   *slog.Logger
	warnings rate.Sometimes
	// All subscriptions share this, so that each publisher's messages stay in order.
	incoming chan *nats.Msg
	breaks   wake.Signal // messages from NATS may have been lost

	mu       sync.Mutex
	interest []string
	inboxes  inboxes
	// Oldest first. NATS sends a copy for each that matches, and the first one's counts.
	subscriptions []*nats.Subscription
}

// ToNATS routes between the local LAN and the NATS server whose URL is address. It
// waits out the absence of either, and runs until ctx ends or one of them refuses it.
func ToNATS(ctx context.Context, config Config, address string) error {
	if err := cmp.Or(config.Check(), checkNATSURL(address)); err != nil {
		return err
	}
	imports, exports := config.filters()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	n := &natsSide{
		router: newID(), imports: imports, exports: exports, logger: config.Logger,
		warnings: rate.Sometimes{First: 10, Interval: time.Second},
		incoming: make(chan *nats.Msg, natsBacklog), breaks: wake.NewSignal(),
	}
	if err := n.connect(ctx, address, stop); err != nil {
		return err
	}
	defer n.conn.Close()

	tasks, tasksCtx := errgroup.WithContext(ctx)
	n.local = newLAN(tasksCtx, config.Local, n.router, exports, config.Logger)
	tasks.Go(func() error {
		return n.local.run(tasksCtx, func(p wire.Parcel) error { return n.export(tasksCtx, &p) })
	})
	tasks.Go(func() error { return n.importAll(tasksCtx) })
	tasks.Go(func() error {
		// NATS does not tell a client who subscribes, so all that may leave does.
		if err := n.local.setInterests(tasksCtx, interestsIn(exports, natsHop, n.router)); err != nil {
			return err
		}
		return n.local.watchInterests(tasksCtx, n.setInterests)
	})
	err := tasks.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// checkNATSURL vets a URL, or several between commas, before the client can quote
// it in an error. A password with a bare "/" would even be dialled as a host and port.
func checkNATSURL(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
			return fault.Invalidf("bad NATS URL: write nats://[USER:PASSWORD@]HOST[:PORT], and percent-encode any punctuation in the password")
		}
	}
	return nil
}

type dialer func(network, address string) (net.Conn, error)

func (d dialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

func (n *natsSide) connect(ctx context.Context, servers string, stop context.CancelCauseFunc) (err error) {
	connected := func(conn *nats.Conn) {
		n.logger.Info("connected to NATS", "server", conn.ConnectedAddr()) // Even the redacted URL shows a token.
		if _, err := conn.TLSConnectionState(); errors.Is(err, nats.ErrConnectionNotTLS) && secure.From(ctx) != nil {
			n.logger.Warn("messages leave the locked group unencrypted; use tls://")
		}
	}
	n.conn, err = nats.Connect(servers,
		nats.Name("djinn route"), nats.NoEcho(), nats.SkipHostLookup(),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(500*time.Millisecond),
		nats.PingInterval(natsTimeout), nats.NoCallbacksAfterClientClose(),
		nats.SetCustomDialer(dialer(func(_, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, natsTimeout)
			defer cancel()
			return network.From(ctx).Dial(ctx, address)
		})),
		nats.ConnectHandler(connected),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			connected(conn)
			n.breaks.Notify()
			// What was in flight when the connection broke may not have arrived.
			n.report(conn, &wire.Notice{Loss: wire.Loss{Unknown: true}, Patterns: n.exports}, []uint64{n.router})
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { n.warn("waiting for NATS", "err", err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if n.warn("NATS reports an error", "err", err); errors.Is(err, nats.ErrSlowConsumer) {
				n.breaks.Notify()
			}
		}),
		nats.ClosedHandler(func(conn *nats.Conn) {
			stop(fault.Errorf(fault.ErrDenied, "NATS turned the router away: %w", conn.LastError()))
		}),
	)
	if err != nil {
		return fault.Invalidf("connecting to NATS: %w", err)
	}
	return nil
}

func (n *natsSide) warn(text string, attributes ...any) {
	n.warnings.Do(func() { n.logger.Warn(text, attributes...) })
}

// report tells the routers that import from NATS of a loss on the way there.
func (n *natsSide) report(conn *nats.Conn, notice *wire.Notice, via []uint64) {
	if len(notice.Patterns) == 0 {
		return
	}
	m, err := noticeToNATS(notice, via)
	if err == nil {
		err = conn.PublishMsg(m)
	}
	if err != nil {
		n.warn("a loss could not be reported through NATS", "err", err)
	}
}

// export publishes a parcel's messages. While NATS is away it waits, and so the daemon keeps what follows.
func (n *natsSide) export(ctx context.Context, p *wire.Parcel) error {
	if slices.Contains(p.Via, natsHop) {
		return nil
	}
	for range backoff.Attempts(ctx, 10*time.Millisecond, 250*time.Millisecond) {
		if n.conn.IsConnected() {
			break
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.Notice != nil {
		n.report(n.conn, p.Notice, p.Via)
	}
	for place, record := range p.Messages() {
		if record.Subject == lossSubject {
			continue
		}
		m, err := toNATS(p, place, record)
		if err == nil {
			err = n.inboxes.expect(record.Reply, &n.mu, n.resubscribe)
		}
		if err == nil {
			err = n.conn.PublishMsg(m)
		}
		if err != nil {
			n.warn("a message could not go to NATS", "subject", record.Subject, "err", err)
			n.report(n.conn, &wire.Notice{Loss: wire.Loss{Count: 1}, Patterns: []string{record.Subject}}, p.Via)
		}
	}
	return nil
}

func (n *natsSide) setInterests(interests []wire.Interest) error {
	interests = slices.DeleteFunc(interests, func(w wire.Interest) bool { return slices.Contains(w.Via, natsHop) })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.interest = patternsOf(narrow(interests, n.imports, n.router))
	if len(n.interest) > 0 {
		n.interest = append(n.interest, lossSubject)
	}
	return n.resubscribe()
}

// resubscribe brings the subscriptions at NATS in line with the interest and the inboxes.
func (n *natsSide) resubscribe() error {
	missing := map[string]bool{}
	for _, pattern := range slices.AppendSeq(slices.Clone(n.interest), maps.Keys(n.inboxes.used)) {
		missing[pattern] = true
	}
	n.subscriptions = slices.DeleteFunc(n.subscriptions, func(s *nats.Subscription) bool {
		if missing[s.Subject] {
			delete(missing, s.Subject)
			return false
		}
		_ = s.Unsubscribe() // It fails only once the connection is closed.
		return true
	})
	for pattern := range missing {
		s, err := n.conn.ChanSubscribe(pattern, n.incoming)
		if err != nil {
			return fmt.Errorf("subscribing to %s at NATS: %w", pattern, err)
		}
		n.subscriptions = append(n.subscriptions, s)
	}
	return nil
}

// counts reports whether m is the one copy of its message to import.
func (n *natsSide) counts(m *nats.Msg) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.subscriptions, func(s *nats.Subscription) bool { return subject.Match(s.Subject, m.Subject) })
	return i >= 0 && n.subscriptions[i] == m.Sub
}

func (n *natsSide) importAll(ctx context.Context) error {
	stock := wire.Packer{Source: uuid.New()}
	for {
		var p wire.Parcel
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.breaks:
			p.Notice = &wire.Notice{Loss: wire.Loss{Unknown: true}, Patterns: n.imports}
		case m := <-n.incoming:
			// A status, such as "no responders", speaks for NATS alone: the LAN may yet answer.
			if !n.counts(m) || len(m.Data) == 0 && m.Header.Get("Status") != "" {
				continue
			}
			var err error
			if m.Subject == lossSubject {
				if p, err = noticeFromNATS(m, n.imports); err != nil {
					n.warn("a report of loss from NATS was dropped", "err", err)
					continue
				}
			} else if p, err = fromNATS(m, &stock); err != nil {
				n.warn("a message from NATS was dropped", "subject", m.Subject, "err", err)
				p = wire.Parcel{Notice: &wire.Notice{Loss: wire.Loss{Count: 1}, Patterns: []string{m.Subject}}}
			} else if err := n.local.expectReplies(ctx, m.Reply); err != nil {
				return err
			}
		}
		p.Via = append(p.Via, natsHop, n.router)
		if err := n.local.outbox.Forward(ctx, p); err != nil {
			return err
		}
	}
}
