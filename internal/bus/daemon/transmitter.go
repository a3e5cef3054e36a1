package daemon

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/djinn/djinn/internal/base/sequence"
	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/bus/repair"
	"github.com/djinn/djinn/internal/bus/wire"
)

const (
	// bundleSize is where a bundle stops growing. A packet lost for good takes its bundle with it.
	bundleSize     = 32 << 10
	packetOverhead = 128
	// slack is how far publishers may run ahead of the multicast before they are asked to pause.
	slack = 256 << 10

	// After a burst, or for a probe, heartbeats follow at pauses that double.
	firstBeat  = 10 * time.Millisecond
	beatsInRow = 5
)

// A transmitter turns the messages that followers want into one numbered stream
// of packets. It keeps them for repair and for TCP, and multicasts them at a pace.
type transmitter struct {
	stream    uint64
	multicast *multicast
	log       *sequence.Log[*sentPacket]
	probes    wake.Signal // a follower asks for heartbeats on every link

	sent       atomic.Uint64 // the last packet that the pacer has passed
	multicasts atomic.Uint64
	repairs    atomic.Uint64

	mu        sync.Mutex
	cutter    repair.Cutter
	pacer     *repair.Pacer
	written   int64 // bytes of payload, ever
	paced     int64 // of those, what the pacer has passed
	listeners []*listener
}

type sentPacket struct {
	repair.Packet
	at  time.Time
	end int64 // the value of written after it
}

// A listener is a follower that takes the stream by multicast.
type listener struct{ token, link uint64 }

func newTransmitter(stream uint64, config Config, multicast *multicast) *transmitter {
	return &transmitter{
		stream: stream, multicast: multicast, pacer: repair.NewPacer(config.Rate), probes: wake.NewSignal(),
		log: sequence.New[*sentPacket](sequence.Limits{Count: math.MaxInt, Bytes: config.KeepBytes}, 0),
	}
}

func (t *transmitter) position() repair.Cutter {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cutter
}

// transmit adds parcels to the stream, and returns how long their publisher should pause.
func (t *transmitter) transmit(parcels []wire.Parcel, now time.Time) time.Duration {
	size := t.multicast.payloadSize()
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(parcels) > 0 {
		n, bytes, messages := 0, 0, 0
		for ; n < len(parcels) && bytes < bundleSize; n++ {
			bytes += len(parcels[n].Records) + parcelOverhead/4
			messages += parcels[n].Count()
		}
		bundle := make([]byte, 0, bytes)
		for _, p := range parcels[:n] {
			bundle, _ = wire.AppendParcel(bundle, p) // what was decoded can be encoded
		}
		for _, p := range t.cutter.Cut(bundle, messages, size) {
			t.written += int64(len(p.Payload))
			t.log.Append(&sentPacket{p, now, t.written}, len(p.Payload)+packetOverhead)
		}
		parcels = parcels[n:]
	}
	if backlog := t.written - t.paced - slack; backlog > 0 && len(t.listeners) > 0 {
		return t.pacer.Time(int(backlog))
	}
	return 0
}

// read puts the packets above after in out, and advances after. If there are none
// it returns a channel that closes when there are.
func (t *transmitter) read(after *uint64, out *streamUpdate) <-chan struct{} {
	var buffer [32]*sentPacket
	t.mu.Lock()
	batch, position := t.log.Read(*after, buffer[:]), t.cutter
	t.mu.Unlock()
	for _, p := range batch.Values {
		out.Packets = append(out.Packets, p.Packet)
	}
	if batch.Missed > 0 {
		out.Gone = *after + batch.Missed
	}
	if batch.Missed > 0 && len(batch.Values) == 0 {
		// An empty packet stands in for the last, to bring the count of messages.
		out.Gone--
		out.Packets = []repair.Packet{{Number: batch.Last, Through: position.Messages}}
	}
	*after = batch.Last
	return batch.More
}

// listen multicasts on link, and honours NACKs that bear token, until stop is called.
func (t *transmitter) listen(token, link uint64) (stop func()) {
	added := &listener{token, link}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listeners = append(t.listeners, added)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.listeners = slices.DeleteFunc(t.listeners, func(l *listener) bool { return l == added })
	}
}

// pace multicasts packets and heartbeats until ctx ends.
func (t *transmitter) pace(ctx context.Context) {
	var buffer [64]*sentPacket
	var links []uint64
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	beats, probing := 0, false
	for ctx.Err() == nil {
		batch := t.log.Read(t.sent.Load(), buffer[:])
		for _, p := range batch.Values {
			var pause time.Duration
			if links, pause = t.schedule(links[:0], p); len(links) > 0 {
				t.multicast.send(links, &repair.Datagram{Kind: repair.Data, Stream: t.stream, Packet: p.Packet})
				t.multicasts.Add(1)
				beats = beatsInRow
			}
			t.sent.Store(p.Number)
			if pause > 0 {
				if timer.Reset(pause); wake.On(ctx, timer.C) != nil {
					return
				}
			}
		}
		t.sent.Store(batch.Last)
		if batch.More == nil && len(t.probes) == 0 {
			continue
		}
		var beat <-chan time.Time
		if beats > 0 {
			timer.Reset(firstBeat << (beatsInRow - beats))
			beat = timer.C
		}
		select {
		case <-t.probes:
			beats, probing = beatsInRow, true
			t.beat(t.multicast.allLinks())
		case <-beat:
			if probing {
				links = t.multicast.allLinks()
			}
			t.beat(links)
			beats--
			probing = probing && beats > 0
		case <-batch.More:
		case <-ctx.Done():
		}
	}
}

// schedule appends the links on which to multicast p, and returns the pause to make after it.
func (t *transmitter) schedule(links []uint64, p *sentPacket) ([]uint64, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paced = p.end
	for _, l := range t.listeners {
		if !slices.Contains(links, l.link) {
			links = append(links, l.link)
		}
	}
	if len(links) == 0 {
		return links, 0
	}
	return links, t.pacer.Send(len(p.Payload)+repair.Overhead, time.Now())
}

func (t *transmitter) beat(links []uint64) {
	for _, link := range links {
		last := repair.Packet{Number: t.sent.Load()}
		t.multicast.send([]uint64{link}, &repair.Datagram{Kind: repair.Heartbeat, Stream: t.stream, Packet: last, Link: link})
	}
}

// repair sends the packets that a NACK asks for, to the one who asked. It ignores
// those that are no longer kept; the follower then turns to TCP and is told there.
func (t *transmitter) repair(nack *repair.Datagram, by *socket, to netip.AddrPort) {
	var buffer [repair.MaxAsk]*sentPacket
	allowance := len(buffer)
	for _, missing := range nack.Missing {
		batch := t.log.Read(missing.First-1, buffer[:min(int(missing.Count), allowance)])
		if batch.Missed > 0 {
			continue
		}
		allowance -= len(batch.Values)
		for _, p := range batch.Values {
			if t.mayRepair(nack.Token, p) {
				t.repairs.Add(1)
				t.multicast.sendTo(by, to, &repair.Datagram{Kind: repair.Repair, Stream: t.stream, Packet: p.Packet})
			}
		}
	}
}

func (t *transmitter) mayRepair(token uint64, p *sentPacket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.listeners, func(l *listener) bool { return l.token == token }) &&
		t.pacer.Repair(token, len(p.Payload)+repair.Overhead, time.Now())
}
