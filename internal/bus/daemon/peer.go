package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/djinn/djinn/internal/base/backoff"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

// interestSize is roughly the most bytes of changes in one call.
const interestSize = 512 << 10

var errGoodbye = errors.New("the peer has stopped")

// A connector returns a route to another daemon. It is asked again after each failure.
type connector func(context.Context) (remote.Route, error)

// A peer is another daemon whose messages this one follows.
type peer struct {
	daemon  *Daemon
	id      uuid.UUID
	changes wake.Signal // unsent has grown
	retry   wake.Signal // lookup has news of it

	// The daemon's lock guards these.
	name     string
	connect  connector
	listed   bool                   // in lookup
	unsent   map[*subscription]bool // changes that it has yet to hear of; nil while it is out of reach
	informed uint64                 // the daemon's version that it knows
	session  *session               // nil while it is out of reach

	// Only run uses these.
	receiver *receiver // nil if nothing is known of its stream
	behind   bool      // it has yet to replay what it did not know was wanted
	caughtUp uint64    // the daemon's version up to which its subscriptions are owed no replay
	lastSeen time.Time
}

// A session is one connection to a peer.
type session struct {
	route      remote.Route
	followerID followerID
	receiver   *receiver
}

// addPeer starts following another daemon, or updates the way to it.
func (d *Daemon) addPeer(id uuid.UUID, name string, connect connector) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.peers[id]
	if p == nil {
		if d.isDraining() || len(d.peers) >= maxFollowers {
			return
		}
		p = &peer{daemon: d, id: id, changes: wake.NewSignal(), retry: wake.NewSignal()}
		d.peers[id] = p
		d.running.Go(func() { p.run(d.ctx) })
	}
	p.name, p.connect, p.listed = name, connect, true
	p.retry.Notify()
}

// unlistPeer says that a daemon has left lookup. It is still followed for as long as it
// answers, or might return with messages that were missed.
func (d *Daemon) unlistPeer(id uuid.UUID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.peers[id]; p != nil {
		p.listed = false
	}
}

func (p *peer) run(ctx context.Context) {
	d := p.daemon
	for attempt := range backoff.Attempts(ctx, 20*time.Millisecond, time.Second) {
		attempt.Wake = p.retry
		err := p.followOnce(ctx)
		d.config.Logger.Debug("lost touch with a bus peer", "id", p.id, "err", err)
		if errors.Is(err, errGoodbye) {
			p.receiver = nil
		} else if p.receiver != nil && time.Since(p.lastSeen) > wire.Window {
			p.abandon()
		}
		if p.receiver == nil && p.retire() {
			return
		}
	}
}

// abandon gives up on a stream that ended with no goodbye, and whose tail may therefore be lost.
func (p *peer) abandon() {
	p.daemon.config.Logger.Warn("a bus peer went without a goodbye, so its last messages may be lost", "id", p.id)
	p.daemon.lose(wire.Loss{Unknown: true})
	p.receiver = nil
}

func (p *peer) retire() bool {
	p.daemon.mu.Lock()
	defer p.daemon.mu.Unlock()
	if !p.listed {
		delete(p.daemon.peers, p.id)
	}
	return !p.listed
}

// followOnce follows the peer over one connection, until that fails.
func (p *peer) followOnce(ctx context.Context) error {
	s, err := p.join(ctx)
	if err != nil {
		p.setSession(nil)
		return err
	}
	if err = p.catchUp(ctx, s); err == nil {
		p.setSession(s)
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.Go(func() error { return p.keepInformed(ctx, s) })
		tasks.Go(func() error { return s.receiver.follow(ctx, s) })
		tasks.Go(func() error { return s.receiver.watch(ctx, s) })
		err = tasks.Wait()
	}
	p.setSession(nil)
	p.lastSeen = time.Now()
	if errors.Is(err, errGoodbye) || ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), peerWait/4)
		defer cancel()
		_, _ = remote.Call[struct{}](ctx, s.route, methodLeave, s.followerID) // otherwise it forgets us by itself
	}
	return err
}

func (p *peer) setSession(s *session) {
	p.daemon.mu.Lock()
	defer p.daemon.mu.Unlock()
	if p.session != nil {
		p.caughtUp = p.informed
	}
	if p.session = s; s == nil {
		p.unsent, p.informed = nil, 0
	}
	p.daemon.changed.Notify()
}

func (p *peer) join(ctx context.Context) (*session, error) {
	d := p.daemon
	ctx, cancel := context.WithTimeout(ctx, peerWait)
	defer cancel()
	d.mu.Lock()
	connect := p.connect
	d.mu.Unlock()
	route, err := connect(ctx)
	if err != nil {
		return nil, err
	}

	call := joinCall{Daemon: d.run}
	d.mu.Lock()
	p.unsent = map[*subscription]bool{}
	for _, s := range d.subscriptions {
		p.unsent[s] = true
		call.Members = append(call.Members, s.member)
	}
	d.mu.Unlock()
	w, err := remote.Call[joinReply](ctx, route, methodJoin, call)
	if err != nil {
		return nil, err
	}
	if p.receiver != nil && p.receiver.token != w.Token {
		p.abandon()
	}
	if p.receiver == nil {
		p.receiver, p.caughtUp = newReceiver(d, w), 0
	}
	p.receiver.restart()
	return &session{route: route, followerID: followerID{Daemon: d.run, Token: w.Token}, receiver: p.receiver}, nil
}

// catchUp tells the peer of every subscription. If any are news to it, it has
// not transmitted their messages, so they are fetched before the stream's.
func (p *peer) catchUp(ctx context.Context, s *session) error {
	wasBehind := p.behind
	p.behind = true // until its answer is in
	anyNew, err := p.inform(ctx, s)
	if err != nil {
		return err
	}
	if anyNew || wasBehind {
		for part, err := range remote.Stream[replayed](ctx, s.route, methodReplay, replayCall{followerID: s.followerID}) {
			if err != nil {
				return err
			}
			p.daemon.tellShortfalls(part.Shortfalls, p.caughtUp)
			p.daemon.receive(part.Parcels)
		}
	}
	p.behind = false
	return nil
}

func (p *peer) keepInformed(ctx context.Context, s *session) error {
	for wake.On(ctx, p.changes) == nil {
		if _, err := p.inform(ctx, s); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// inform sends the unsent changes, and reports whether any subscription was new to the peer.
func (p *peer) inform(ctx context.Context, s *session) (anyNew bool, _ error) {
	for {
		changes, version, complete := p.takeChanges()
		if len(changes) > 0 {
			isNew, err := remote.Call[bool](ctx, s.route, methodInterest, interestCall{followerID: s.followerID, Changes: changes})
			if err != nil {
				return false, err
			}
			anyNew = anyNew || isNew
			s.receiver.expectTraffic()
		}
		if complete {
			p.daemon.mu.Lock()
			defer p.daemon.mu.Unlock()
			p.informed = version
			p.daemon.changed.Notify()
			return anyNew, nil
		}
	}
}

func (p *peer) takeChanges() (changes []change, version uint64, complete bool) {
	p.daemon.mu.Lock()
	defer p.daemon.mu.Unlock()
	size := 0
	for s := range p.unsent {
		if size > interestSize {
			break
		}
		delete(p.unsent, s)
		changes = append(changes, change{
			Member: s.member, Interests: s.exportedInterests(), Group: s.group, Router: s.router, Age: time.Since(s.since),
		})
		size += len(s.group) + 64
		for _, w := range s.interests {
			size += sizeOfInterest(w)
		}
	}
	return changes, p.daemon.version, len(p.unsent) == 0
}
