package codec

import "strings"

// SharedSize is the most memory that a small piece may hold on to. Most messages
// are under it, and are decoded with no copy.
const SharedSize = 1 << 10

// Keep returns a piece of a string of size whole in a form that can be kept for
// long: as a copy, unless the whole is small, or the piece is most of it.
func Keep[S ~string](piece S, whole int) S {
	if whole <= SharedSize || len(piece) >= whole-whole/4 {
		return piece
	}
	return S(strings.Clone(string(piece)))
}

// NewKeepingReader returns a Reader like Decode's, for values that will outlive data.
func NewKeepingReader(data string) Reader { return Reader{input: data, keeps: true} }

// Keep is [Keep] for a piece of r's input that goes into a decoded value. A
// Reader from NewReader reads in place, and returns the piece itself.
func (r *Reader) Keep(piece string) string {
	if !r.keeps {
		return piece
	}
	return Keep(piece, len(r.input))
}

// KeptRaw is Raw, and then Keep.
func (r *Reader) KeptRaw() Raw { return Raw(r.Keep(string(r.Raw()))) }

// SelfContained marks a type that refers to no part of the data that it is decoded from,
// once that is over SharedSize. Such data may then be overwritten.
type SelfContained interface{ SelfContained() }

// Within keeps the next value as a whole, and has read take it from r in place, so that one copy
// serves all of its parts. Unlike Keep, it also copies a value that is most of the input.
func (r *Reader) Within(read func()) {
	own := string(r.Raw())
	if r.err != nil {
		return
	}
	if r.keeps && len(r.input) > SharedSize {
		own = strings.Clone(own)
	}
	input, at, keeps := r.input, r.at, r.keeps
	r.input, r.at, r.keeps = own, 0, false
	read()
	if r.input, r.at, r.keeps = input, at, keeps; r.err != nil {
		r.at = len(input)
	}
}

// SetKeeping says whether Keep copies from now on, and returns what held before.
func (r *Reader) SetKeeping(keeps bool) (before bool) {
	before, r.keeps = r.keeps, keeps
	return before
}

// KeptText reads text that must be UTF-8, and keeps it.
func (r *Reader) KeptText() string { return r.Keep(r.validText()) }
