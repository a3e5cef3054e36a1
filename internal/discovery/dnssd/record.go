package dnssd

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// A record is one resource record of class IN.
type record struct {
	name string
	kind uint16
	// data is the rdata as sent, up to the name that ends a PTR or SRV record.
	data   string
	target string
	ttl    time.Duration
	// unique is the cache-flush bit: the sender holds every record of this name and kind.
	unique bool
}

// A setKey names all the records of one name and kind. Its name is folded.
type setKey struct {
	name string
	kind uint16
}

// A recordKey is equal for records that say the same thing.
type recordKey struct {
	setKey
	data, target string
}

func (r record) set() setKey    { return setKey{fold(r.name), r.kind} }
func (r record) key() recordKey { return recordKey{r.set(), r.data, fold(r.target)} }

// rdata is the record's data with nothing compressed.
func (r record) rdata() string {
	if r.target == "" {
		return r.data
	}
	return r.data + string(wireName(r.target))
}

func (r record) isAddress() bool { return r.kind == dns.TypeA || r.kind == dns.TypeAAAA }

func (r record) addr() netip.Addr {
	addr, _ := netip.AddrFromSlice([]byte(r.data))
	return addr.Unmap()
}

// srvFixed is the length of an SRV record's priority, weight and port.
const srvFixed = 6

func (r record) port() uint16 { return binary.BigEndian.Uint16([]byte(r.data[srvFixed-2:])) }

// texts returns the strings of a TXT record that are whole and not empty.
func (r record) texts() []string {
	var texts []string
	for rest := r.data; rest != "" && int(rest[0]) < len(rest); {
		end := 1 + int(rest[0])
		if end > 1 {
			texts = append(texts, rest[1:end])
		}
		rest = rest[end:]
	}
	return texts
}

func ptrRecord(name, target string, ttl time.Duration) record {
	return record{name: name, kind: dns.TypePTR, target: target, ttl: ttl}
}

// nsecRecord says that name has these kinds of record and no others (RFC 6762 §6.1).
func nsecRecord(name string, kinds ...uint16) record {
	var bitmap []byte
	for _, kind := range kinds {
		for len(bitmap) <= int(kind/8) {
			bitmap = append(bitmap, 0)
		}
		bitmap[kind/8] |= 0x80 >> (kind % 8)
	}
	data := append(append(wireName(name), 0, byte(len(bitmap))), bitmap...)
	return record{name: name, kind: dns.TypeNSEC, data: string(data), ttl: hostTTL, unique: true}
}
