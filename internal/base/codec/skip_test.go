package codec

import (
	"reflect"
	"strings"
	"testing"
)

func TestShortTokensAreAsLongAsTheReaderFinds(t *testing.T) {
	for code := range 256 {
		data := string([]byte{byte(code)}) + strings.Repeat("\x03", 40)
		size, e := shortToken(data)
		r := NewReader(data)
		if children, container := r.skipToken(); size > 0 && (size != r.at || int(e.children) != children || e.container != container || r.err != nil) {
			t.Errorf("%#x: size %d and %+v, but the reader took %d bytes and found %d children (%v)", code, size, e, r.at, children, r.err)
		}
	}
}

func TestABadByteIsFoundAnywhereInText(t *testing.T) {
	for size := range 80 {
		for at := range size {
			before, after := strings.Repeat("a", at), strings.Repeat("a", size-at-1)
			if isUTF8(before+"\x80"+after) || !isUTF8(before+"é"+after) || !isUTF8(before+after) {
				t.Fatalf("wrong at byte %d of %d", at, size)
			}
		}
	}
}

func TestPerTypeKeepsMoreTypesThanItHasSlots(t *testing.T) {
	var lengths PerType[int]
	derived := 0
	for i := range 2 * 600 {
		got := lengths.Get(reflect.ArrayOf(i%600, reflect.TypeFor[byte]()), func(t reflect.Type) int { derived++; return t.Len() })
		if got != i%600 || derived > 600 {
			t.Fatalf("got %d for %d, after deriving %d", got, i%600, derived)
		}
	}
}
