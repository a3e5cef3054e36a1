package ring

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/djinn/djinn/channel"
	"github.com/djinn/djinn/channel/internal/listing"
	"github.com/djinn/djinn/internal/base/codec"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// An outlet is the channel to one successor.
type outlet struct {
	to      peer
	ballots chan ballot
	close   context.CancelFunc
}

// run feeds p from lookup and from the predecessor, and carries out what it
// asks for. Whatever can wait on the network has a goroutine of its own.
func (m *Member) run(p *participant) error {
	var advertised atomic.Pointer[listed]
	advertised.Store(new(p.listing(m.ring)))
	received, relisted := make(chan ballot), wake.NewSignal()
	m.running.Go(func() { m.stop(m.receive(received)) })
	m.running.Go(func() { m.stop(m.advertise(&advertised, relisted)) })
	out := outlet{close: func() {}}
	changed := m.members.Changed()
	p.see(m.peers())
	for {
		e := p.election
		m.publish(Status{p.epoch, e.role, e.leader, p.successor.ID, e.phase, e.value, p.votes})
		if now := p.listing(m.ring); now != *advertised.Load() {
			advertised.Store(new(now))
			relisted.Notify()
		}
		if out.to.item != p.successor.item {
			out.close()
			out = m.openOutlet(p.successor)
		}
		var sending chan<- ballot
		var next ballot
		if len(p.outbox) > 0 && p.open() {
			sending, next = out.ballots, p.outbox[0]
		}
		select {
		case sending <- next:
			p.outbox = p.outbox[1:]
		case b := <-received:
			p.receive(b)
		case <-changed:
			changed = m.members.Changed()
			p.see(m.peers())
		case <-m.ctx.Done():
			return channel.ErrClosed
		}
	}
}

// peers returns the newest run of each member in lookup.
func (m *Member) peers() []peer {
	newest := map[int64]peer{}
	items := map[int64]lookup.Item{}
	for _, item := range m.members.Lookup(lookup.Template{}) {
		member, _ := lookup.Attribute[listed](item)
		if other, twice := items[member.ID]; member.Name == m.ring && member.ID > 0 && (!twice || listing.Compare(item, other) > 0) {
			newest[member.ID], items[member.ID] = peer{item.ID, member}, item
		}
	}
	return slices.Collect(maps.Values(newest))
}

func (m *Member) receive(ballots chan<- ballot) error {
	for {
		message, err := m.inlet.Receive(m.ctx)
		if err != nil {
			return err
		}
		b, err := codec.Decode[ballot](codec.Raw(message))
		if err != nil {
			m.client.Logger().Warn("ignoring a message that is no vote", "ring", m.ring, "error", err)
			continue
		}
		_ = wake.Send(m.ctx, ballots, b)
	}
}

func (m *Member) advertise(latest *atomic.Pointer[listed], changed wake.Signal) error {
	for wake.On(m.ctx, changed) == nil {
		if err := m.inlet.SetAttributes(m.ctx, tuple.Of(*latest.Load())...); err != nil {
			return err
		}
	}
	return channel.ErrClosed
}

func (m *Member) openOutlet(to peer) outlet {
	ctx, cancel := context.WithCancel(m.ctx)
	out := outlet{to: to, ballots: make(chan ballot), close: cancel}
	if to.ID != 0 {
		m.running.Go(func() {
			if err := m.forward(ctx, out); ctx.Err() == nil {
				m.stop(err)
			}
		})
	}
	return out
}

func (m *Member) forward(ctx context.Context, out outlet) error {
	// An earlier run of the successor, which has the same channel name, would swallow the votes.
	thatRun := func(o *listing.Options) { o.Only = out.to.item }
	sender, err := channel.Dial(ctx, m.client, m.channelTo(out.to.ID), channel.Device(m.config.Device), channel.Lease(m.config.Lease), thatRun)
	if err != nil {
		return err
	}
	defer sender.Close()
	for {
		select {
		case b := <-out.ballots:
			message, err := codec.Append(nil, b)
			if err == nil {
				err = sender.Send(ctx, message)
			}
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
