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

// An intake receives one peer's stream. It starts on TCP, turns to multicast on
// hearing the heartbeats that it has asked for, and turns back if that stalls.
type intake struct {
	daemon        *Daemon
	stream, token uint64
	due           wake.Signal // watch has something to do

	mu       sync.Mutex // taken before the daemon's
	receiver *repair.Receiver
	replies  wire.Cursor
	path     path               // zero while on TCP
	reopen   context.CancelFunc // ends the stream from the peer, so that follow opens one for the new path
	probed   time.Time
	busy     bool // traffic has come or is expected, which makes a probe worthwhile
}

// A path is how a peer's multicast arrives, and how NACKs get back.
type path struct {
	link   uint64
	socket *socket
	addr   netip.AddrPort
}

func newIntake(d *Daemon, w welcome) *intake {
	return &intake{
		daemon: d, stream: w.Daemon, token: w.Token, receiver: repair.NewReceiver(w.Start),
		due: wake.NewSignal(), reopen: func() {},
	}
}

// restart prepares for a new connection, over which the network may be another.
func (in *intake) restart() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.path, in.probed = path{}, time.Time{}
}

func (in *intake) expectTraffic() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.busy = true
	in.due.Notify()
}

// transport names the way that the peer's messages arrive.
func (in *intake) transport() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.path.link == 0 {
		return "tcp"
	}
	return "multicast"
}

// follow reads the peer's stream of news until it fails, or says goodbye.
func (in *intake) follow(ctx context.Context, s *session) error {
	for {
		streamCtx, cancel := context.WithCancel(ctx)
		in.mu.Lock()
		call := followCall{pass: s.pass, Link: in.path.link, After: in.receiver.Done(), Replies: in.replies}
		in.reopen = cancel
		in.mu.Unlock()
		err := in.read(streamCtx, s, call)
		reopened := streamCtx.Err() != nil && ctx.Err() == nil
		cancel()
		if err != nil && !reopened {
			return err
		}
	}
}

func (in *intake) read(ctx context.Context, s *session, call followCall) error {
	for news, err := range remote.Stream[news](ctx, s.route, methodFollow, call) {
		if err == nil {
			err = in.take(&news)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *intake) take(n *news) error {
	now := time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	if n.Gone > 0 {
		in.deliver(in.receiver.Skip(nil, n.Gone, now))
	}
	for _, p := range n.Packets {
		in.deliver(in.receiver.Accept(nil, p, now))
	}
	if n.Replies != nil {
		in.replies = n.Replies.Cursor
		in.daemon.lose(n.Replies.Loss)
		in.daemon.receive(n.Replies.Parcels)
	}
	switch {
	case n.Goodbye && in.receiver.Done() >= n.Last:
		return errGoodbye
	case n.Goodbye:
		in.path, in.probed = path{}, now.Add(-repair.Patience) // Fetch the rest by TCP.
	case n.Last > 0:
		in.receiver.Told(n.Last, now)
		in.due.Notify()
	case len(n.Packets) > 0 && now.Sub(in.probed) >= probeEvery:
		in.busy = true
		in.due.Notify()
	}
	return nil
}

func (in *intake) deliver(bundles []repair.Bundle) {
	for _, bundle := range bundles {
		in.daemon.lose(wire.Loss{Count: bundle.Lost})
		var parcels []wire.Parcel
		for r := codec.NewReader(string(bundle.Data)); r.Len() > 0; {
			var p wire.Parcel
			if wire.ReadParcel(&r, &p); r.Err() != nil {
				in.daemon.lose(wire.Loss{Unknown: true})
				break
			}
			parcels = append(parcels, p)
		}
		in.daemon.receive(parcels)
	}
}

// heard handles every datagram that the daemon receives.
func (d *Daemon) heard(datagram *repair.Datagram, by *socket, from netip.AddrPort) {
	if datagram.Stream == d.run {
		if datagram.Kind == repair.Nack {
			d.transmitter.repair(datagram, by, from)
		}
	} else if in := d.intakeOf(datagram.Stream); in != nil {
		in.hear(datagram, by, from)
	}
}

func (d *Daemon) intakeOf(stream uint64) *intake {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.peers {
		if p.session != nil && p.session.intake.stream == stream {
			return p.session.intake
		}
	}
	return nil
}

func (in *intake) hear(d *repair.Datagram, by *socket, from netip.AddrPort) {
	now := time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.path.link == 0 {
		if d.Kind != repair.Heartbeat || d.Link == 0 || now.Sub(in.probed) >= repair.Patience {
			return
		}
		in.path = path{d.Link, by, from}
		in.receiver.Forgive(now)
		in.reopen()
	}
	if d.Kind == repair.Data || d.Kind == repair.Heartbeat {
		in.receiver.Heard(d.Packet.Number, now)
	}
	if d.Kind == repair.Data || d.Kind == repair.Repair {
		in.deliver(in.receiver.Accept(nil, d.Packet, now))
	}
	if in.receiver.Behind() {
		in.due.Notify()
	}
}

// watch sends probes and NACKs, and gives up on multicast that has stalled.
func (in *intake) watch(ctx context.Context, s *session) error {
	timer := time.NewTimer(nackEvery)
	defer timer.Stop()
	for ctx.Err() == nil {
		probe, soon := in.review(time.Now())
		if probe {
			if _, err := remote.Call[struct{}](ctx, s.route, methodProbe, s.pass); err != nil {
				return err
			}
		}
		if soon {
			timer.Reset(nackEvery)
			_ = wake.On(ctx, timer.C)
		} else {
			_ = wake.On(ctx, in.due)
		}
	}
	return ctx.Err()
}

// review does what is due. It reports whether to ask for a probe, and whether to look again soon.
func (in *intake) review(now time.Time) (probe, soon bool) {
	d := in.daemon
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.path.link == 0 {
		if probe = in.busy && d.multicast.links != nil && now.Sub(in.probed) >= probeEvery; probe {
			in.probed, in.busy = now, false
		}
		return probe, false
	}
	if in.receiver.Stalled(now) {
		d.config.Logger.Info("multicast from a bus peer has stopped arriving, so TCP takes over", "peer", in.path.addr.Addr())
		in.path, in.probed, in.busy = path{}, now.Add(-repair.Patience), false
		in.reopen()
		return false, false
	}
	if missing := in.receiver.Missing(now); len(missing) > 0 {
		d.nacks.Add(1)
		d.multicast.sendTo(in.path.socket, in.path.addr, &repair.Datagram{Kind: repair.Nack, Stream: in.stream, Token: in.token, Missing: missing})
	}
	return false, in.receiver.Watchful()
}
