package codec

import "unsafe"

// LendCanonical passes use the canonical form of v, in a buffer that is reused once
// use returns. It allocates nothing. If v has no such form it reports false, without calling use.
func LendCanonical(v any, use func(Raw)) bool {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	b, err := Append((*buffer)[:0], v)
	if err != nil {
		return false
	}
	start := 0
	if r := NewReader(view(b)); !r.skipCanonical(0) || r.Len() > 0 {
		r, start = NewReader(view(b)), len(b)
		if b = r.appendCanonical(b, 0); r.End() != nil {
			return false
		}
	}
	if cap(b) <= keptBufferSize {
		*buffer = b
	}
	use(Raw(view(b[start:])))
	return true
}

// view returns b as a string, which is good until b changes.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
