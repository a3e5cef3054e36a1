package codec

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/djinn/djinn/internal/base/fault"
)

// isUTF8 is utf8.ValidString, which takes the two ends of a text byte by byte.
// Most texts are short, and ASCII.
func isUTF8(s string) bool {
	var bits uint64
	switch b := []byte(s); {
	case len(b) > 512:
		return utf8.ValidString(s)
	case len(b) >= 8:
		bits = binary.LittleEndian.Uint64(b[len(b)-8:])
		for ; len(b) > 32; b = b[32:] {
			bits |= binary.LittleEndian.Uint64(b) | binary.LittleEndian.Uint64(b[8:]) |
				binary.LittleEndian.Uint64(b[16:]) | binary.LittleEndian.Uint64(b[24:])
		}
		for ; len(b) > 8; b = b[8:] {
			bits |= binary.LittleEndian.Uint64(b)
		}
	case len(b) >= 4:
		bits = uint64(binary.LittleEndian.Uint32(b) | binary.LittleEndian.Uint32(b[len(b)-4:]))
	case len(b) > 0:
		bits = uint64(b[0] | b[len(b)/2] | b[len(b)-1])
	}
	return bits&0x8080808080808080 == 0 || utf8.ValidString(s)
}

func checkText(s string) error {
	if !isUTF8(s) {
		return fault.Invalidf("text %.64q is not valid UTF-8", s)
	}
	return nil
}

func appendValidText(b []byte, s string) ([]byte, error) { return AppendString(b, s), checkText(s) }

func (r *Reader) validText() string {
	s := r.Text()
	if !r.isUTF8 && !isUTF8(s) {
		r.Fail(checkText(s))
	}
	return s
}
