// Package dnssd publishes and browses services by multicast DNS (RFC 6762, RFC 6763).
//
// The rules are two state machines, responder and querier, which take the time
// and return packets. An Endpoint drives them with sockets and a timer.
package dnssd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
)

// rejoinWait is the pause before a link that could not be joined is tried again.
const rejoinWait = 5 * time.Second

// Config says where an Endpoint works.
type Config struct {
	// Interfaces holds patterns for network.Watch. None means every eligible interface.
	Interfaces []string
	// Links, if set, takes the place of Interfaces. It stays the caller's to close.
	Links *network.Links
	// Overhear, if set, is given the type and TXT strings of each instance that the links happen to carry.
	// It sends nothing, and runs on the goroutine that reads the socket.
	Overhear func(Instance)
	// Logger may be nil.
	Logger *slog.Logger
}

// An Endpoint is this process's presence on the mDNS links of its host. Any
// number of publications and browsers share its sockets and its caches.
type Endpoint struct {
	stack    network.Stack
	ownLinks *network.Links // nil if they are the caller's
	log      *slog.Logger
	overhear func(Instance)
	stop     context.CancelFunc
	tasks    sync.WaitGroup

	mu        sync.Mutex // guards what follows, and the state of publications and browsers
	responder *responder
	querier   *querier
	sockets   map[linkID]*sockets
	browsers  map[*Browser]bool
	timer     *time.Timer
	closed    bool
}

// sockets are those of one link. They are nil if it could not be joined.
type sockets struct {
	link
	group, oneShot network.PacketConn
	status         LinkStatus
	// Each socket has its own record, so that one that works does not hide the other.
	groupSends, oneShotSends sends
	joins                    *network.Streak // shared with earlier tries at the same link
}

// sends is how one socket's multicast fares.
type sends struct {
	streak network.Streak
	err    error
}

// LinkStatus tells how multicast fares in one address family of one interface.
type LinkStatus struct {
	Interface string
	IPv6      bool
	// Err is why the link could not be joined, or why the last multicast from one of its sockets failed.
	Err error
	// Sent and Heard count packets. FromOthers counts those heard from other hosts.
	Sent, Heard, FromOthers int
}

// Open joins the links that cfg allows, and follows their changes. A link that
// cannot be joined shows in Links and is tried again. The context supplies the
// network stack and does not bound the Endpoint's life.
func Open(ctx context.Context, cfg Config) (*Endpoint, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var ownLinks *network.Links
	if cfg.Links == nil {
		var err error
		if ownLinks, err = network.Watch(ctx, cfg.Interfaces); err != nil {
			stop()
			return nil, err
		}
	}
	links := cmp.Or(cfg.Links, ownLinks)
	e := &Endpoint{
		stack: network.From(ctx), ownLinks: ownLinks, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), stop: stop, overhear: cfg.Overhear,
		querier: newQuerier(), sockets: map[linkID]*sockets{}, browsers: map[*Browser]bool{},
	}
	const tagLength = 10 // 50 random bits
	e.responder = newResponder(e.stack.Hostname(), fold(rand.Text()[:tagLength]), func(from, to string) {
		e.log.Warn("mDNS name is taken, using another", "name", from, "using", to)
	})
	e.timer = time.AfterFunc(lastInterval, func() { _ = e.do(func(time.Time) {}) })
	join := func(ifaces []network.Interface) <-chan time.Time { return e.joinLinks(ctx, ifaces) }
	ifaces, changed := links.Current()
	retry := join(ifaces)
	e.tasks.Go(func() { links.Follow(ctx, changed, retry, join) })
	return e, nil
}

// Close says goodbye for every publication and ends every browser.
func (e *Endpoint) Close() {
	_ = e.do(func(now time.Time) {
		e.responder.removeAll()
		e.send(e.responder.refresh(now))
		for id, p := range e.sockets {
			e.leave(id, p)
		}
		for b := range e.browsers {
			b.end()
		}
		e.closed = true
	})
	e.stop()
	e.tasks.Wait()
	if e.ownLinks != nil {
		e.ownLinks.Close()
	}
}

// Links reports on each link in use, by interface name.
func (e *Endpoint) Links() []LinkStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []LinkStatus
	for _, p := range e.sockets {
		all = append(all, p.status)
	}
	collect.Sort(all, func(a, b LinkStatus) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

// String names the link, as in "eth0 (IPv4)".
func (s LinkStatus) String() string {
	if s.IPv6 {
		return s.Interface + " (IPv6)"
	}
	return s.Interface + " (IPv4)"
}

// do applies a change to the rules, and then carries out what they ask.
func (e *Endpoint) do(change func(now time.Time)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return net.ErrClosed
	}
	now := time.Now()
	change(now)
	answers, answerAt := e.responder.tick(now)
	queries, queryAt := e.querier.tick(now)
	e.send(answers)
	e.send(queries)
	if e.querier.changed {
		e.querier.changed = false
		for b := range e.browsers {
			b.wake.Notify()
		}
	}
	if next := sooner(answerAt, queryAt); next.IsZero() || e.closed {
		e.timer.Stop()
	} else {
		e.timer.Reset(next.Sub(now))
	}
	return nil
}

func (e *Endpoint) send(datagrams []datagram) {
	for _, d := range datagrams {
		p := e.sockets[d.link]
		conn, record := p.group, &p.groupSends
		if d.oneShot {
			conn, record = p.oneShot, &p.oneShotSends
		}
		packet, err := d.pack()
		if err == nil {
			err = conn.WriteTo(packet, d.to)
		}
		if err != nil {
			e.log.Debug("mDNS send failed", "link", p.status.String(), "error", err)
		} else {
			p.status.Sent++
		}
		if !d.to.Addr().IsMulticast() {
			continue // The asker chose that address.
		}
		record.err = err
		p.status.Err = cmp.Or(p.groupSends.err, p.oneShotSends.err)
		if record.streak.Note(err) {
			e.log.Warn("mDNS sends keep failing, so this host cannot be discovered there; run `djinn doctor`", "link", p.status.String(), "error", err)
		}
	}
}

// joinLinks matches the sockets to the interfaces. It says when to try again, if some link could not be joined.
func (e *Endpoint) joinLinks(ctx context.Context, ifaces []network.Interface) (retry <-chan time.Time) {
	wanted := map[linkID]link{}
	for _, iface := range ifaces {
		for _, l := range linksOf(iface) {
			wanted[l.id()] = l
		}
	}
	local, err := e.stack.Interfaces()
	if err != nil {
		local = ifaces
	}
	_ = e.do(func(now time.Time) {
		e.responder.setLocal(local)
		e.querier.local = local
		for id, p := range e.sockets {
			if _, ok := wanted[id]; !ok {
				e.leave(id, p)
			}
		}
		for id, l := range wanted {
			old := e.sockets[id]
			if old != nil && old.group != nil && old.same(l) {
				continue
			}
			p := e.join(ctx, l)
			if old != nil {
				old.close()
				p.joins = old.joins
			}
			if p.joins.Note(p.status.Err) {
				e.log.Warn("joining the mDNS group keeps failing; run `djinn doctor`", "link", p.status.String(), "error", p.status.Err)
			}
			if p.group == nil {
				e.log.Debug("cannot join mDNS group", "link", p.status.String(), "error", p.status.Err)
				e.leave(id, p)
				retry = time.After(rejoinWait)
			} else {
				e.responder.setLink(now, l)
				e.querier.setLink(now, l)
			}
			e.sockets[id] = p
		}
	})
	return retry
}

func (e *Endpoint) join(ctx context.Context, l link) *sockets {
	p := &sockets{link: l, joins: new(network.Streak), status: LinkStatus{Interface: l.Name, IPv6: l.v6}}
	group, err := e.stack.ListenGroup(ctx, l.Interface, l.group())
	if err != nil {
		p.status.Err = err
		return p
	}
	oneShot, err := e.stack.ListenLink(ctx, l.Interface, l.group())
	if err != nil {
		p.status.Err = errors.Join(err, group.Close())
		return p
	}
	p.group, p.oneShot = group, oneShot
	e.tasks.Go(func() { e.read(p, group, false) })
	e.tasks.Go(func() { e.read(p, oneShot, true) })
	return p
}

func (e *Endpoint) leave(id linkID, p *sockets) {
	p.close()
	delete(e.sockets, id)
	e.responder.dropLink(id)
	e.querier.dropLink(id)
}

func (p *sockets) close() {
	if p.group != nil {
		_, _ = p.group.Close(), p.oneShot.Close()
	}
}

func (e *Endpoint) read(p *sockets, conn network.PacketConn, oneShot bool) {
	buf := make([]byte, maxPacket)
	for {
		n, from, err := conn.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Some systems report an earlier send's failure here. The pause guards against a lasting one.
			time.Sleep(10 * time.Millisecond)
			continue
		}
		m, ok := readMessage(buf[:n])
		if !ok {
			continue
		}
		_ = e.do(func(now time.Time) {
			if p.status.Heard++; !p.owns(from.Addr()) {
				p.status.FromOthers++
			}
			if !oneShot {
				e.send(e.responder.receive(now, p.id(), from, m))
			}
			e.querier.receive(now, p.id(), from, m, oneShot)
		})
		for _, r := range m.answers {
			if e.overhear != nil && m.response && r.kind == dns.TypeTXT && r.ttl > 0 {
				e.overhear(Instance{Type: typeOf(fold(r.name)), Text: r.texts()})
			}
		}
	}
}
