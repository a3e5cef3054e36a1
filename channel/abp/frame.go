package abp

import "encoding/binary"

type kind uint8

const (
	kindHello kind = iota + 1
	kindWelcome
	kindData
	kindEnd
	kindAck
)

// A header starts every frame, in this order and big-endian. From and To are
// incarnations.
type header struct {
	Kind     kind
	Variant  Variant
	From, To uint64
	Tag      uint64
}

type frame struct {
	header
	data []byte
}

func (f frame) encode() []byte {
	packet, _ := binary.Append(nil, binary.BigEndian, f.header) // A header's size is fixed, so this cannot fail.
	return append(packet, f.data...)
}

// decode reports false for a packet that is no frame of this protocol.
func decode(packet []byte) (f frame, ok bool) {
	n, err := binary.Decode(packet, binary.BigEndian, &f.header)
	f.data = packet[n:]
	return f, err == nil && f.Kind >= kindHello && f.Kind <= kindAck && f.Variant.known() && f.From != 0
}
