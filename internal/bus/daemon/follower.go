package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/secure"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/repair"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const (
	maxFollowers = 256
	// maxPeerSubscriptions bounds the subscriptions of all followers together.
	maxPeerSubscriptions = 1 << 18
	// tellEvery is how often a multicast follower is told over TCP how far the stream has come.
	tellEvery = 250 * time.Millisecond
)

var errNotJoined = errors.New("this daemon does not know the caller: join again")

// A follower is another daemon that gets this one's messages. The daemon's lock guards it.
type follower struct {
	run, token    uint64
	start         repair.Cutter
	replies       *queue
	subscriptions map[uint64]*subscription
	connection    <-chan struct{} // closed when its latest one ends
	streams       int
	left          time.Time // when it joined, or streams last fell
}

func (f *follower) isPresent() bool { return !wake.IsClosed(f.connection) }

func (d *Daemon) join(ctx context.Context, call joinCall) (joinReply, error) {
	if err := secure.Allow(ctx, secure.Admin, peerJob); err != nil {
		return joinReply{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.followers[call.Daemon]
	if f == nil {
		if d.isDraining() {
			return joinReply{}, errClosing
		}
		if len(d.followers) >= maxFollowers {
			return joinReply{}, fault.Limit("bus peers", len(d.followers)+1, maxFollowers)
		}
		f = &follower{
			run: call.Daemon, token: randomName(), start: d.transmitter.position(),
			replies: newQueue(), subscriptions: map[uint64]*subscription{},
		}
		d.followers[f.run] = f
	}
	f.connection, f.left = remote.PeerFrom(ctx).Done, time.Now()
	slices.Sort(call.Members)
	for member := range f.subscriptions {
		if _, held := slices.BinarySearch(call.Members, member); !held {
			d.apply(f, change{Member: member})
		}
	}
	d.changed.Notify()
	return joinReply{Daemon: d.run, Token: f.token, Start: f.start}, nil
}

func (d *Daemon) follower(ctx context.Context, id followerID) (*follower, error) {
	if err := secure.Allow(ctx, secure.Admin, peerJob); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.followers[id.Daemon]; f != nil && f.token == id.Token {
		return f, nil
	}
	return nil, errNotJoined
}

func (d *Daemon) interest(ctx context.Context, call interestCall) (anyNew bool, _ error) {
	f, err := d.follower(ctx, call.followerID)
	if err != nil {
		return false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers[f.run] != f {
		return false, errNotJoined
	}
	defer d.changed.Notify()
	total := 0
	for _, other := range d.followers {
		total += len(other.subscriptions)
	}
	for _, c := range call.Changes {
		if err := checkInterests(c.Interests, c.Group); err != nil {
			return false, err
		}
		if f.subscriptions[c.Member] == nil && len(c.Interests) > 0 {
			if anyNew, total = true, total+1; total > maxPeerSubscriptions {
				return false, fault.Limit("subscriptions of bus peers", total, maxPeerSubscriptions)
			}
		}
		d.apply(f, c)
	}
	return anyNew, nil
}

func (d *Daemon) apply(f *follower, c change) {
	s := f.subscriptions[c.Member]
	if s == nil {
		s = &subscription{member: c.Member, group: c.Group, router: c.Router, from: d.journal.Last(), follower: f}
		f.subscriptions[c.Member] = s
	}
	s.since = time.Now().Add(-c.Age)
	if d.table.setInterests(s, c.Interests); len(c.Interests) == 0 {
		delete(f.subscriptions, c.Member)
	}
}

func (d *Daemon) removeFollower(f *follower) {
	for _, s := range f.subscriptions {
		d.table.setInterests(s, nil)
	}
	delete(d.followers, f.run)
	d.changed.Notify()
}

func (d *Daemon) leave(ctx context.Context, id followerID) (struct{}, error) {
	f, err := d.follower(ctx, id)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.removeFollower(f)
	}
	return struct{}{}, err
}

// probe multicasts a few heartbeats on every link, so that a follower can tell whether it hears any.
func (d *Daemon) probe(ctx context.Context, id followerID) (struct{}, error) {
	_, err := d.follower(ctx, id)
	if err == nil {
		d.transmitter.probes.Notify()
	}
	return struct{}{}, err
}

func (d *Daemon) follow(ctx context.Context, call followCall, send func(streamUpdate) error) error {
	f, err := d.follower(ctx, call.followerID)
	if err != nil {
		return err
	}
	d.countStreams(f, +1)
	defer d.countStreams(f, -1)
	if call.Link != 0 {
		defer d.transmitter.listen(f.token, call.Link)()
	}
	feed := streamPosition{daemon: d, follower: f, multicast: call.Link != 0, after: call.After}
	if feed.replies.Cursor = f.replies.start(); call.Replies.Queue == feed.replies.Cursor.Queue {
		feed.replies.Cursor = call.Replies
	}
	for {
		update, err := feed.next(ctx)
		if err == nil {
			err = send(update)
		}
		if err != nil || update.Goodbye {
			return err
		}
	}
}

func (d *Daemon) countStreams(f *follower, by int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f.streams += by
	f.left = time.Now()
	d.changed.Notify()
}

// A streamPosition is the place of one follower's stream.
type streamPosition struct {
	daemon    *Daemon
	follower  *follower
	multicast bool
	after     uint64 // the last packet sent, or told of
	replies   wire.Delivery
	tell      <-chan time.Time // set while packets have yet to be told of
}

// next waits for something to send.
func (n *streamPosition) next(ctx context.Context) (streamUpdate, error) {
	d := n.daemon
	for {
		var out streamUpdate
		draining := d.isDraining()
		moreReplies := n.follower.replies.read(d.journal, &n.replies)
		if moreReplies == nil {
			out.Replies = &n.replies
		}
		var morePackets <-chan struct{}
		if !n.multicast {
			morePackets = d.transmitter.read(&n.after, &out)
		} else if n.tell == nil {
			if morePackets = d.transmitter.log.Read(n.after, nil).More; morePackets == nil {
				n.tell = time.After(tellEvery)
			}
		}
		if out.Replies != nil || len(out.Packets) > 0 {
			return out, nil
		}
		if draining {
			return streamUpdate{Goodbye: true, Last: d.transmitter.position().Packets}, nil
		}
		select {
		case <-n.tell:
			n.tell, n.after = nil, max(n.after, d.transmitter.sent.Load())
			return streamUpdate{Last: n.after}, nil
		case <-moreReplies:
		case <-morePackets:
		case <-d.accepting.Done():
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
}
