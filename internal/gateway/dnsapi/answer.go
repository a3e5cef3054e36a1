package dnsapi

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/miekg/dns"
)

const (
	// maxTTL bounds how long a change to an item with a long lease goes unseen.
	maxTTL = 10 * time.Second
	// maxDatagram is the size that needs no fragments on any IPv6 path.
	maxDatagram = 1232
	headerSize  = 12
	// leastRecord is the size of an A record with a compressed name.
	leastRecord = 16
)

// A request is one message, and how it came.
type request struct {
	packet []byte
	from   asker
	// to is the server's address that was asked.
	to     netip.Addr
	stream bool
}

// respond returns the reply to a request, or nil if it deserves none. Remaining gives what is left of an item's lease.
func (z *zone) respond(r request, remaining func(uuid.UUID) time.Duration) []byte {
	var query dns.Msg
	err := query.Unpack(r.packet)
	if len(r.packet) < headerSize || query.Response {
		return nil
	}
	reply := new(dns.Msg).SetReply(&query)
	size := dns.MinMsgSize
	if edns := query.IsEdns0(); edns != nil {
		size = min(max(size, int(edns.UDPSize())), maxDatagram)
		reply.SetEdns0(maxDatagram, edns.Do())
	}
	if r.stream {
		size = dns.MaxMsgSize
	}
	// A datagram's source can be forged. One from afar gets no more bytes than it spent.
	unproven := !r.stream && !r.from.onLink
	switch reply.Rcode = objection(&query, err); {
	case reply.Rcode != dns.RcodeSuccess:
	case unproven:
		reply.Authoritative, reply.Truncated = true, true
	default:
		z.answer(reply, r, size, remaining)
	}
	packet, err := reply.Pack()
	if err != nil || unproven && len(packet) > len(r.packet) {
		return nil
	}
	return packet
}

// objection returns the code with which to turn a query away, or success.
func objection(query *dns.Msg, unpacking error) int {
	options := 0
	for _, record := range query.Extra {
		if record.Header().Rrtype == dns.TypeOPT {
			options++
		}
	}
	switch {
	case query.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case unpacking != nil || len(query.Question) != 1 || options > 1:
		return dns.RcodeFormatError
	case options == 1 && query.IsEdns0().Version() != 0:
		return dns.RcodeBadVers
	}
	q := query.Question[0]
	if !dns.IsSubDomain(origin, q.Name) || q.Qclass != dns.ClassINET && q.Qclass != dns.ClassANY ||
		q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		return dns.RcodeRefused
	}
	return dns.RcodeSuccess
}

// answer fills in the reply to a question about the zone, in at most size bytes.
func (z *zone) answer(reply *dns.Msg, r request, size int, remaining func(uuid.UUID) time.Duration) {
	q := reply.Question[0]
	reply.Authoritative, reply.Compress = true, true
	var answer, extra section
	ttl := maxTTL
	key, possible := questionKey(q.Name)
	switch services := z.find(key); {
	case possible && key == "":
		if describeApex(&answer, &extra, q, r.to); q.Qtype == dns.TypeSOA || q.Qtype == dns.TypeANY {
			ttl = 0
		}
	case services == nil:
		reply.Rcode = dns.RcodeNameError
	default:
		if host := aliasOf(q, services, r.from); host != "" {
			// A cache that kept the alias would follow it for SRV and TXT too.
			answer.add(host, &dns.CNAME{Hdr: header(q.Name, dns.TypeCNAME), Target: host})
			ttl = 0
			break
		}
		for item, targets := range services {
			if describe(&answer, &extra, q, item, r.from.choose(targets)) {
				ttl = min(ttl, max(remaining(item.ID), 0))
			}
			if len(answer.records) > size/leastRecord {
				break // already more than fits
			}
		}
	}
	// The records of a set must share one TTL (RFC 2181 §5.2).
	for _, record := range slices.Concat(answer.records, extra.records) {
		record.Header().Ttl = uint32(ttl / time.Second)
	}
	// Most clients take the first record, and a small map's order is far from even.
	rand.Shuffle(len(answer.records), func(i, j int) { answer.records[i], answer.records[j] = answer.records[j], answer.records[i] })
	if reply.Answer = answer.records; len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{authority()}
	}
	// Addresses that do not fit can be asked for, and are no reason to set TC (RFC 2181 §9).
	options := reply.Extra
	if reply.Extra = slices.Concat(extra.records, options); reply.Len() > size {
		reply.Extra = options
		reply.Truncate(size)
	}
}
