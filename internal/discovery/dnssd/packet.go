package dnssd

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	headerSize    = 12
	questionFixed = 4
	recordFixed   = 10
	// maxPacket is the largest mDNS packet (RFC 6762 §17).
	maxPacket = 9000

	flagResponse      = 1 << 15
	flagAuthoritative = 1 << 10
	flagTruncated     = 1 << 9
	opcodeBits        = 0xf << 11
	rcodeBits         = 0xf
	// classTopBit asks for a unicast answer in a question, and flushes caches in a record.
	classTopBit = 1 << 15
)

type question struct {
	name    string
	kind    uint16
	unicast bool
}

func (q question) set() setKey { return setKey{fold(q.name), q.kind} }

// A message is one mDNS packet.
type message struct {
	id                           uint16
	response, truncated          bool
	questions                    []question
	answers, authorities, extras []record
}

// joined returns sections as one list, which is not to be changed. Most packets have only the first.
func joined(first []record, rest ...[]record) []record {
	for _, section := range rest {
		first = append(slices.Clip(first), section...)
	}
	return first
}

// readMessage keeps whatever is sound in a packet: devices send malformed
// records beside good ones. It reports false for a packet to be ignored.
func readMessage(packet []byte) (message, bool) {
	if len(packet) < headerSize {
		return message{}, false
	}
	word := func(at int) uint16 { return binary.BigEndian.Uint16(packet[at:]) }
	flags := word(2)
	if flags&opcodeBits != 0 || flags&flagResponse == 0 && flags&rcodeBits != 0 {
		return message{}, false
	}
	m := message{id: word(0), response: flags&flagResponse != 0, truncated: flags&flagTruncated != 0}
	at := headerSize
	for range word(4) {
		name, end, err := dns.UnpackDomainName(packet, at)
		if at = end + questionFixed; err != nil || at > len(packet) {
			return m, true
		}
		class := word(end + 2)
		if plain := class &^ classTopBit; plain == dns.ClassINET || plain == dns.ClassANY {
			m.questions = append(m.questions, question{name, word(end), class != plain})
		}
	}
	for i, section := range []*[]record{&m.answers, &m.authorities, &m.extras} {
		count := int(word(6 + 2*i))
		*section = slices.Grow(*section, min(count, (len(packet)-at)/recordFixed))
		for range count {
			name, end, err := dns.UnpackDomainName(packet, at)
			start := end + recordFixed
			if err != nil || start > len(packet) {
				return m, true
			}
			if at = start + int(word(end+8)); at > len(packet) {
				return m, true
			}
			class := word(end + 2)
			seconds := min(binary.BigEndian.Uint32(packet[end+4:]), math.MaxInt32)
			r := record{name: name, kind: word(end), ttl: time.Duration(seconds) * time.Second, unique: class&classTopBit != 0}
			if class&^classTopBit == dns.ClassINET && r.readData(packet[:at], start) {
				*section = append(*section, r)
			}
		}
	}
	return m, true
}

// readData takes the rdata from packet[start:], and reports whether it is sound.
func (r *record) readData(packet []byte, start int) bool {
	nameAt := start
	switch r.kind {
	case dns.TypeSRV:
		nameAt += srvFixed
		fallthrough
	case dns.TypePTR:
		target, _, err := dns.UnpackDomainName(packet, nameAt) // Some devices pad the name.
		if err != nil {
			return false
		}
		r.data, r.target = string(packet[start:nameAt]), target
		return true
	}
	r.data = string(packet[start:])
	return (r.kind != dns.TypeA || len(r.data) == 4) && (r.kind != dns.TypeAAAA || len(r.data) == 16)
}

// pack encodes m. Its names come from readMessage or from checked input.
func (m message) pack() ([]byte, error) {
	var flags uint16
	if m.response {
		flags |= flagResponse | flagAuthoritative
	}
	if m.truncated {
		flags |= flagTruncated
	}
	w := packetWriter{names: map[string]int{}}
	w.words(m.id, flags, uint16(len(m.questions)), uint16(len(m.answers)), uint16(len(m.authorities)), uint16(len(m.extras)))
	for _, q := range m.questions {
		w.name(q.name)
		w.words(q.kind, classIN(q.unicast))
	}
	for _, section := range [][]record{m.answers, m.authorities, m.extras} {
		for _, r := range section {
			w.record(r)
		}
	}
	return w.buf, w.err
}

func classIN(topBit bool) uint16 {
	if topBit {
		return dns.ClassINET | classTopBit
	}
	return dns.ClassINET
}

type packetWriter struct {
	buf   []byte
	names map[string]int
	err   error
}

func (w *packetWriter) words(words ...uint16) {
	for _, word := range words {
		w.buf = binary.BigEndian.AppendUint16(w.buf, word)
	}
}

func (w *packetWriter) name(name string) {
	at := len(w.buf)
	w.buf = append(w.buf, make([]byte, len(name)+1)...)
	end, err := dns.PackDomainName(name, w.buf, at, w.names, true)
	if err != nil {
		w.err = err
		return
	}
	w.buf = w.buf[:end]
}

func (w *packetWriter) record(r record) {
	w.name(r.name)
	w.words(r.kind, classIN(r.unique))
	w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(r.ttl/time.Second))
	w.words(0)
	start := len(w.buf)
	if r.kind == dns.TypePTR {
		w.name(r.target)
	} else {
		// Plain DNS clients need an SRV record's target spelled out.
		w.buf = append(w.buf, r.rdata()...)
	}
	binary.BigEndian.PutUint16(w.buf[start-2:], uint16(len(w.buf)-start))
}
