package codec

import (
	"cmp"
	"math"
	"slices"

	"github.com/djinn/djinn/internal/base/fault"
)

// RFC 3339 can spell the years 0 to 9999; these are their first and last Unix seconds.
const (
	firstSecond = -62167219200
	lastSecond  = 253402300799
)

// Canonical consumes the next value and returns the one encoding that all equal
// values share: shortest forms, 64-bit floats, and maps with sorted, distinct
// text keys and no nil members. Input in that form is aliased, not copied.
//
// It refuses what a tuple cannot hold: NaN, infinities, ints beyond int64, bad
// UTF-8, years beyond 0 to 9999, extensions, and nesting past MaxDepth, of
// which depth levels count as used already. See Portable for a way around that.
func (r *Reader) Canonical(depth int) Raw {
	from := r.at
	if r.skipCanonical(depth) {
		return r.since(from)
	}
	if r.err != nil {
		return ""
	}
	r.at = from
	raw, _ := Build(func(b []byte) ([]byte, error) { // The error stays in r.
		b = r.appendCanonical(b, depth)
		return b, r.err
	})
	return raw
}

// check refuses the scalars that have no canonical form.
func (t token) check() error {
	switch t.kind {
	case KindText:
		return checkText(t.body)
	case KindInt:
		if t.big {
			return outOfRange(t.n, "int64")
		}
	case KindFloat:
		if f := t.float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return fault.Invalidf(`%v must be given as the map {"$float": "%[1]v"}`, f)
		}
	case KindTime:
		if sec, _ := timestamp(t.body); sec < firstSecond || sec > lastSecond {
			return fault.Invalidf("time is outside the years 0 to 9999")
		}
	case KindExt:
		return errExtension
	default:
	}
	return nil
}

// appendHead appends the shortest form of t, less the body of text or bytes.
func (t token) appendHead(b []byte) []byte {
	switch t.kind {
	case KindBool:
		return AppendBool(b, t.n == 1)
	case KindInt:
		return AppendInt(b, int64(t.n))
	case KindFloat:
		return AppendFloat(b, t.float())
	case KindText:
		return appendTextHead(b, len(t.body))
	case KindBytes:
		return appendSized(b, bin8, uint64(len(t.body)))
	case KindTime:
		return AppendTime(b, t.time())
	case KindArray:
		return AppendArray(b, int(t.n))
	case KindMap:
		return AppendMap(b, int(t.n))
	default:
		return AppendNil(b)
	}
}

// canonicalText measures a short text in canonical form at the start of data, as shortText does.
func canonicalText(data string) (start, end int) {
	if start, end = shortText(data); start == 2 && end-start <= 0x1f || !isUTF8(data[start:end]) {
		return 0, 0
	}
	return start, end
}

// nextCanonical consumes a token and reports whether it was in canonical form.
func (r *Reader) nextCanonical() (token, bool) {
	from := r.rest()
	t := r.next()
	if r.err != nil || t.check() != nil {
		return t, false
	}
	if from[0] < codeNil { // The value or its length is in the first byte.
		return t, true
	}
	var room [15]byte
	head := t.appendHead(room[:0])
	return t, len(head) <= len(from) && from[:len(head)] == string(head)
}

// skipCanonical stops at the first thing that is not canonical, and leaves it
// to appendCanonical to mend it or to say what is wrong.
func (r *Reader) skipCanonical(depth int) bool {
	var n int
	var isMap bool
	switch data := r.rest(); {
	case data != "" && data[0] >= fixMap && data[0] < fixText:
		n, isMap = int(data[0]&0x0f), data[0] < fixArray
		r.at++
	default:
		t, ok := r.nextCanonical()
		if !ok || t.kind != KindArray && t.kind != KindMap {
			return ok
		}
		n, isMap = int(t.n), t.kind == KindMap
	}
	if depth >= MaxDepth {
		return false
	}
	previous := ""
	for i := range n {
		if isMap {
			key, ok := r.canonicalKey()
			if !ok || i > 0 && !isBefore(previous, key) || r.Nil() {
				return false
			}
			previous = key
		}
		if _, end := canonicalText(r.rest()); end > 0 {
			r.at += end
		} else if !r.skipCanonical(depth + 1) {
			return false
		}
	}
	return true
}

func (r *Reader) canonicalKey() (string, bool) {
	data := r.rest()
	if start, end := canonicalText(data); end > 0 {
		r.at += end
		return data[start:end], true
	}
	t, ok := r.nextCanonical()
	return t.body, ok && t.kind == KindText
}

// isBefore is a < b, which the first bytes mostly settle.
func isBefore(a, b string) bool { return a != "" && b != "" && a[0] < b[0] || a < b }

func (r *Reader) appendCanonical(b []byte, depth int) []byte {
	t := r.next()
	if r.Fail(t.check()); r.err != nil || (t.kind == KindArray || t.kind == KindMap) && !r.enter(depth) {
		return b
	}
	switch t.kind {
	case KindMap:
		return r.appendCanonicalMap(b, int(t.n), depth)
	case KindText, KindBytes:
		return append(t.appendHead(b), t.body...)
	default:
		b = t.appendHead(b)
	}
	for i := range t.children() {
		if b = r.appendCanonical(b, depth+1); r.err != nil {
			if depth >= 0 { // An envelope is no part of a user's path.
				r.err = inElement(i, r.err)
			}
			break
		}
	}
	return b
}

// appendCanonicalMap writes the pairs as they come, then again in order, and drops the first copy.
func (r *Reader) appendCanonicalMap(b []byte, n, depth int) []byte {
	type pair struct {
		key      string
		from, to int
	}
	pairs := make([]pair, 0, 16)
	start := len(b)
	for range n {
		if r.Nil() {
			r.Fail(fault.Invalidf("a map key is null"))
		}
		key, from := r.validText(), len(b)
		if r.err != nil {
			return b
		}
		if r.Nil() {
			continue
		}
		if b = r.appendCanonical(AppendString(b, key), depth+1); r.err != nil {
			r.err = inField(key, r.err)
			return b
		}
		pairs = append(pairs, pair{key, from, len(b)})
	}
	slices.SortFunc(pairs, func(x, y pair) int { return cmp.Compare(x.key, y.key) })
	unsorted := len(b)
	b = AppendMap(b, len(pairs))
	for i, p := range pairs {
		if i > 0 && p.key == pairs[i-1].key {
			r.Fail(fault.Invalidf("field %.64q appears twice", p.key))
		}
		b = append(b, b[p.from:p.to]...)
	}
	return append(b[:start], b[unsorted:]...)
}
