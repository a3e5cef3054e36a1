package daemon

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/repair"
	"github.com/djinn/djinn/internal/bus/wire"
	"github.com/djinn/djinn/remote"
)

const (
	// nackEvery is how often a receiver that lacks packets looks at what to ask for.
	nackEvery = 5 * time.Millisecond
	// probeEvery is the least time between trials of multicast, while messages come by TCP.
	probeEvery = 30 * time.Second
)

// A receiver takes one peer's stream. It starts on TCP, turns to multicast on
// hearing the heartbeats that it has asked for, and turns back if that stalls.
type receiver struct {
	daemon        *Daemon
	stream, token uint64
	due           wake.Signal // watch has something to do

	mu      sync.Mutex // taken before the daemon's
	window  *repair.Receiver
	replies wire.Cursor
	path    path               // zero while on TCP
	reopen  context.CancelFunc // ends the stream from the peer, so that follow opens one for the new path
	probed  time.Time
	busy    bool // traffic has come or is expected, which makes a probe worthwhile
}

// A path is how a peer's multicast arrives, and how NACKs get back.
type path struct {
	link   uint64
	socket *socket
	addr   netip.AddrPort
}

func newReceiver(d *Daemon, w joinReply) *receiver {
	return &receiver{
		daemon: d, stream: w.Daemon, token: w.Token, window: repair.NewReceiver(w.Start),
		due: wake.NewSignal(), reopen: func() {},
	}
}

// restart prepares for a new connection, over which the network may be another.
func (rx *receiver) restart() {
	rx.mu.Lock()
	defer rx.mu.Unlock()
	rx.path, rx.probed = path{}, time.Time{}
}

func (rx *receiver) expectTraffic() {
	rx.mu.Lock()
	defer rx.mu.Unlock()
	rx.busy = true
	rx.due.Notify()
}

// transport names the way that the peer's messages arrive.
func (rx *receiver) transport() string {
	rx.mu.Lock()
	defer rx.mu.Unlock()
	if rx.path.link == 0 {
		return "tcp"
	}
	return "multicast"
}

// follow reads the peer's stream of updates until it fails, or says goodbye.
func (rx *receiver) follow(ctx context.Context, s *session) error {
	for {
		streamCtx, cancel := context.WithCancel(ctx)
		rx.mu.Lock()
		call := followCall{followerID: s.followerID, Link: rx.path.link, After: rx.window.Done(), Replies: rx.replies}
		rx.reopen = cancel
		rx.mu.Unlock()
		err := rx.read(streamCtx, s, call)
		reopened := streamCtx.Err() != nil && ctx.Err() == nil
		cancel()
		if err != nil && !reopened {
			return err
		}
	}
}

func (rx *receiver) read(ctx context.Context, s *session, call followCall) error {
	for update, err := range remote.Stream[streamUpdate](ctx, s.route, methodFollow, call) {
		if err == nil {
			err = rx.take(&update)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (rx *receiver) take(n *streamUpdate) error {
	now := time.Now()
	rx.mu.Lock()
	defer rx.mu.Unlock()
	if n.Gone > 0 {
		rx.deliver(rx.window.Skip(nil, n.Gone, now))
	}
	for _, p := range n.Packets {
		rx.deliver(rx.window.Accept(nil, p, now))
	}
	if n.Replies != nil {
		rx.replies = n.Replies.Cursor
		rx.daemon.lose(n.Replies.Loss)
		rx.daemon.receive(n.Replies.Parcels)
	}
	switch {
	case n.Goodbye && rx.window.Done() >= n.Last:
		return errGoodbye
	case n.Goodbye:
		rx.path, rx.probed = path{}, now.Add(-repair.StallTimeout) // Fetch the rest by TCP.
	case n.Last > 0:
		rx.window.Told(n.Last, now)
		rx.due.Notify()
	case len(n.Packets) > 0 && now.Sub(rx.probed) >= probeEvery:
		rx.busy = true
		rx.due.Notify()
	}
	return nil
}

func (rx *receiver) deliver(bundles []repair.Bundle) {
	for _, bundle := range bundles {
		rx.daemon.lose(wire.Loss{Count: bundle.Lost})
		var parcels []wire.Parcel
		for r := codec.NewReader(string(bundle.Data)); r.Len() > 0; {
			var p wire.Parcel
			if wire.ReadParcel(&r, &p); r.Err() != nil {
				rx.daemon.lose(wire.Loss{Unknown: true})
				break
			}
			parcels = append(parcels, p)
		}
		rx.daemon.receive(parcels)
	}
}

// heard handles every datagram that the daemon receives.
func (d *Daemon) heard(datagram *repair.Datagram, by *socket, from netip.AddrPort) {
	if datagram.Stream == d.run {
		if datagram.Kind == repair.Nack {
			d.transmitter.repair(datagram, by, from)
		}
	} else if rx := d.receiverOf(datagram.Stream); rx != nil {
		rx.hear(datagram, by, from)
	}
}

func (d *Daemon) receiverOf(stream uint64) *receiver {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, p := range d.peers {
		if p.session != nil && p.session.receiver.stream == stream {
			return p.session.receiver
		}
	}
	return nil
}

func (rx *receiver) hear(d *repair.Datagram, by *socket, from netip.AddrPort) {
	now := time.Now()
	rx.mu.Lock()
	defer rx.mu.Unlock()
	if rx.path.link == 0 {
		if d.Kind != repair.Heartbeat || d.Link == 0 || now.Sub(rx.probed) >= repair.StallTimeout {
			return
		}
		rx.path = path{d.Link, by, from}
		rx.window.ResetTimeouts(now)
		rx.reopen()
	}
	if d.Kind == repair.Data || d.Kind == repair.Heartbeat {
		rx.window.Heard(d.Packet.Number, now)
	}
	if d.Kind == repair.Data || d.Kind == repair.Repair {
		rx.deliver(rx.window.Accept(nil, d.Packet, now))
	}
	if rx.window.Behind() {
		rx.due.Notify()
	}
}

// watch sends probes and NACKs, and gives up on multicast that has stalled.
func (rx *receiver) watch(ctx context.Context, s *session) error {
	timer := time.NewTimer(nackEvery)
	defer timer.Stop()
	for ctx.Err() == nil {
		probe, soon := rx.review(time.Now())
		if probe {
			if _, err := remote.Call[struct{}](ctx, s.route, methodProbe, s.followerID); err != nil {
				return err
			}
		}
		if soon {
			timer.Reset(nackEvery)
			_ = wake.On(ctx, timer.C)
		} else {
			_ = wake.On(ctx, rx.due)
		}
	}
	return ctx.Err()
}

// review does what is due. It reports whether to ask for a probe, and whether to look again soon.
func (rx *receiver) review(now time.Time) (probe, soon bool) {
	d := rx.daemon
	rx.mu.Lock()
	defer rx.mu.Unlock()
	if rx.path.link == 0 {
		if probe = rx.busy && d.multicast.links != nil && now.Sub(rx.probed) >= probeEvery; probe {
			rx.probed, rx.busy = now, false
		}
		return probe, false
	}
	if rx.window.Stalled(now) {
		d.config.Logger.Info("multicast from a bus peer has stopped arriving, so TCP takes over", "peer", rx.path.addr.Addr())
		rx.path, rx.probed, rx.busy = path{}, now.Add(-repair.StallTimeout), false
		rx.reopen()
		return false, false
	}
	if missing := rx.window.Missing(now); len(missing) > 0 {
		d.nacks.Add(1)
		d.multicast.sendTo(rx.path.socket, rx.path.addr, &repair.Datagram{Kind: repair.Nack, Stream: rx.stream, Token: rx.token, Missing: missing})
	}
	return false, rx.window.TimerPending()
}
