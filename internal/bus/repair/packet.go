// Package repair holds the rules of sequenced multicast: cutting a stream into
// packets, putting it together again, asking for what is missing, and pacing.
// It does no I/O and reads no clock.
package repair

import (
	"encoding/binary"
)

// A Packet is one numbered piece of a sender's stream. The stream is a series
// of bundles, and each bundle takes one packet or more.
type Packet struct {
	Number uint64
	// Before and Through count the messages sent before this packet's bundle,
	// and with it. They tell a receiver how many it has lost.
	Before, Through uint64
	// Opens and Closes mark a bundle's first and last packets.
	Opens, Closes bool
	Payload       []byte
}

// A Cutter numbers one sender's stream.
type Cutter struct {
	Packets, Messages uint64 // so far
}

// Cut splits a bundle into packets with at most size bytes of payload, which alias it.
func (c *Cutter) Cut(bundle []byte, messages, size int) []Packet {
	before := c.Messages
	c.Messages += uint64(messages)
	packets := make([]Packet, 0, len(bundle)/size+1)
	for start := 0; start < len(bundle); start += size {
		end := min(start+size, len(bundle))
		c.Packets++
		packets = append(packets, Packet{
			Number: c.Packets, Before: before, Through: c.Messages,
			Opens: start == 0, Closes: end == len(bundle), Payload: bundle[start:end],
		})
	}
	return packets
}

// A Kind tells datagrams apart.
type Kind byte

// The kinds of datagram.
const (
	Data      Kind = iota + 1 // a packet, multicast
	Repair                    // a packet, to one who asked
	Heartbeat                 // the sender's last number, multicast
	Nack                      // the numbers that a receiver lacks
)

// A Range is Count packets from First.
type Range struct {
	First uint64
	Count uint16
}

// A Datagram is what goes in one UDP packet. Which fields count depends on Kind.
type Datagram struct {
	Kind Kind
	// Stream names the run of the sender whose packets are meant.
	Stream uint64
	// Packet is the content of Data and Repair. A Heartbeat has only its Number.
	Packet Packet
	// Link is the sender's name for the interface that a Heartbeat left by.
	Link uint64
	// Token entitles a Nack to repairs.
	Token   uint64
	Missing []Range
}

const (
	// Overhead is the size of a Data datagram beyond its payload.
	Overhead = headSize + 17
	// MaxRanges is how many ranges fit in a Nack, on any link.
	MaxRanges = 40

	magic     = 0xD1 // changes with the format
	headSize  = 18
	rangeSize = 10

	opensFlag  = 1
	closesFlag = 2
)

// Append appends d's encoding.
func (d *Datagram) Append(b []byte) []byte {
	put := binary.BigEndian.AppendUint64
	b = put(append(b, magic, byte(d.Kind)), d.Stream)
	switch p := &d.Packet; d.Kind {
	case Heartbeat:
		return put(put(b, p.Number), d.Link)
	case Nack:
		b = put(b, d.Token)
		for _, r := range d.Missing {
			b = binary.BigEndian.AppendUint16(put(b, r.First), r.Count)
		}
		return b
	default:
		var flags byte
		if p.Opens {
			flags |= opensFlag
		}
		if p.Closes {
			flags |= closesFlag
		}
		b = put(put(put(b, p.Number), p.Before), p.Through)
		return append(append(b, flags), p.Payload...)
	}
}

// Parse reads a datagram, and reports whether it is one. The payload aliases b.
func Parse(b []byte) (d Datagram, ok bool) {
	if len(b) < headSize || b[0] != magic {
		return d, false
	}
	get := binary.BigEndian.Uint64
	d.Kind, d.Stream = Kind(b[1]), get(b[2:])
	word, rest := get(b[10:]), b[headSize:]
	switch {
	case d.Kind == Heartbeat && len(rest) == 8:
		d.Packet.Number, d.Link = word, get(rest)
	case d.Kind == Nack && len(rest)%rangeSize == 0 && len(rest) <= MaxRanges*rangeSize:
		for d.Token = word; len(rest) > 0; rest = rest[rangeSize:] {
			d.Missing = append(d.Missing, Range{get(rest), binary.BigEndian.Uint16(rest[8:])})
		}
	case (d.Kind == Data || d.Kind == Repair) && len(b) >= Overhead:
		d.Packet = Packet{
			Number: word, Before: get(rest), Through: get(rest[8:]),
			Opens: rest[16]&opensFlag != 0, Closes: rest[16]&closesFlag != 0, Payload: b[Overhead:],
		}
	default:
		return Datagram{}, false
	}
	return d, true
}
